#include "server/transport/attempts.h"

#include <algorithm>
#include <random>

#include "common/wire/attempt.h"

namespace sparseops {
namespace {

uint64_t RandomId() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

}  // namespace

Attempts::Attempts() : clock_id_(RandomId()) {}

v1::ServerTime Attempts::Now() const {
  v1::ServerTime time;
  time.set_clock(clock_id_);
  time.set_nanoseconds(std::chrono::nanoseconds(Clock::now() - start_).count());
  return time;
}

absl::StatusOr<Attempts::Clock::time_point> Attempts::Receive(const v1::ChangeAttempt& attempt) {
  if (attempt.withdrawn_size() > kMaxWithdrawn) {
    return Invalid("it withdraws ", attempt.withdrawn_size(), " attempts; the limit is ",
                   kMaxWithdrawn);
  }
  for (const uint64_t id : attempt.withdrawn()) {
    const absl::MutexLock lock(&mutex_);
    if (withdrawn_.insert(id).second) oldest_first_.push_back(id);
    if (oldest_first_.size() <= kMaxRemembered) continue;
    withdrawn_.erase(oldest_first_.front());
    oldest_first_.pop_front();
  }
  if (attempt.deadline().clock() != clock_id_) return Clock::time_point::max();
  return start_ + std::clamp<std::chrono::nanoseconds>(
                      std::chrono::nanoseconds(attempt.deadline().nanoseconds()), {},
                      std::chrono::years(100));
}

bool Attempts::IsWithdrawn(uint64_t id) const {
  if (id == 0) return false;
  const absl::MutexLock lock(&mutex_);
  return withdrawn_.contains(id);
}

}  // namespace sparseops
