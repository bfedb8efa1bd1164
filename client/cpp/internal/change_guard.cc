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

// The attempts that this process has withdrawn, with the ids of the latest in a ring.
struct Withdrawals {
  absl::Mutex mutex;
  int64_t count ABSL_GUARDED_BY(mutex) = 0;
  std::array<uint64_t, kMaxWithdrawn> ids ABSL_GUARDED_BY(mutex) = {};
};

Withdrawals& ProcessWithdrawals() {
  static auto* const withdrawals = new Withdrawals;  // calls may outlive static objects
  return *withdrawals;
}

uint64_t NewAttemptId() {
  static std::atomic<uint64_t> last = [] {
    std::random_device device;
    return std::uniform_int_distribution<uint64_t>(0, INT64_MAX)(device);
  }();
  return ++last;
}

}  // namespace

void Withdraw(const SentChange& change) {
  Withdrawals& withdrawn = ProcessWithdrawals();
  const absl::MutexLock lock(&withdrawn.mutex);
  withdrawn.ids[withdrawn.count++ % kMaxWithdrawn] = change.id;
}

SentChange ChangeGuard::Begin(std::optional<Clock::time_point> deadline,
                              v1::ChangeAttempt& attempt) {
  Withdrawals& withdrawn = ProcessWithdrawals();
  const absl::MutexLock lock(&mutex_);
  const absl::MutexLock withdrawn_lock(&withdrawn.mutex);
  SentChange change = {NewAttemptId(), withdrawn.count};
  attempt.set_id(change.id);
  for (int64_t i = std::max(withdrawals_told_, withdrawn.count - kMaxWithdrawn);
       i < withdrawn.count; ++i) {
    attempt.add_withdrawn(withdrawn.ids[i % kMaxWithdrawn]);
  }
  if (!deadline || server_time_.clock() == 0) return change;
  // The server read its clock before its reply arrived, so this deadline errs on the early side.
  const int64_t ahead = std::chrono::nanoseconds(*deadline - received_at_).count();
  attempt.mutable_deadline()->set_clock(server_time_.clock());
  attempt.mutable_deadline()->set_nanoseconds(std::min(server_time_.nanoseconds(), INT64_MAX / 2) +
                                              ahead - std::abs(ahead) / kDrift);
  change.halfway = *deadline - (*deadline - Clock::now()) / 2;
  return change;
}

void ChangeGuard::OnReply(const v1::ServerTime& time, const std::optional<SentChange>& applied) {
  if (time.nanoseconds() < 0) return;
  const absl::MutexLock lock(&mutex_);
  server_time_ = time;
  received_at_ = Clock::now();
  if (applied) withdrawals_told_ = std::max(withdrawals_told_, applied->withdrawals);
}

}  // namespace sparseops::client
