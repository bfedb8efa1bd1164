#include "client/cpp/internal/change_guard.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <random>

#include "common/wire/attempt.h"

namespace sparseops::client {
namespace {

// Clocks that NTP steers differ in speed by less than one part in this many.
constexpr int kDrift = 1000;

// Trivially destructible, since calls may outlive the process's statics.
struct {
  std::mutex mutex;
  int64_t count = 0;
  std::array<uint64_t, kMaxWithdrawn> latest = {};
} withdrawn;

uint64_t NewId() {
  static std::atomic<uint64_t> last = [] {
    std::random_device device;
    return std::uniform_int_distribution<uint64_t>(0, INT64_MAX)(device);
  }();
  return ++last;
}

}  // namespace

void Withdraw(const SentChange& change) {
  const std::lock_guard lock(withdrawn.mutex);
  withdrawn.latest[withdrawn.count++ % kMaxWithdrawn] = change.id;
}

SentChange ChangeGuard::Begin(std::optional<Clock::time_point> deadline,
                              v1::ChangeAttempt& attempt) {
  const std::scoped_lock lock(mutex_, withdrawn.mutex);
  SentChange change = {NewId(), withdrawn.count};
  attempt.set_id(change.id);
  for (int64_t i = std::max(withdrawals_told_, withdrawn.count - kMaxWithdrawn);
       i < withdrawn.count; ++i) {
    attempt.add_withdrawn(withdrawn.latest[i % kMaxWithdrawn]);
  }
  if (!deadline || time_.clock() == 0) return change;
  // The server read its clock before the reply came, so this errs on the early side.
  const int64_t ahead = std::chrono::nanoseconds(*deadline - heard_at_).count();
  attempt.mutable_deadline()->set_clock(time_.clock());
  attempt.mutable_deadline()->set_nanoseconds(std::min(time_.nanoseconds(), INT64_MAX / 2) + ahead -
                                              std::abs(ahead) / kDrift);
  change.halfway = *deadline - (*deadline - Clock::now()) / 2;
  return change;
}

void ChangeGuard::Heard(const v1::ServerTime& time, const std::optional<SentChange>& change) {
  if (time.nanoseconds() < 0) return;
  const std::lock_guard lock(mutex_);
  time_ = time;
  heard_at_ = Clock::now();
  if (change) withdrawals_told_ = std::max(withdrawals_told_, change->withdrawals);
}

}  // namespace sparseops::client
