// The server's side of ChangeAttempt in service.proto.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <unordered_set>

#include "absl/synchronization/mutex.h"
#include "kernels/base/status.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops {

// Keeps a change that its client has given up from being applied late. It has the clock in which
// clients state their deadlines, and the ids of the attempts that they have most recently
// withdrawn. Thread-safe. A server has one, which outlives its calls.
class Attempts {
 public:
  using Clock = std::chrono::steady_clock;

  Attempts();

  v1::ServerTime Now() const;
  // Remembers the earlier attempts that `attempt` withdraws, and returns its deadline.
  absl::StatusOr<Clock::time_point> Receive(const v1::ChangeAttempt& attempt);
  bool IsWithdrawn(uint64_t id) const;

 private:
  static constexpr size_t kMaxRemembered = 1 << 15;

  const uint64_t clock_id_;  // random, so that times from before a restart are ignored
  const Clock::time_point start_ = Clock::now();
  mutable absl::Mutex mutex_;
  std::unordered_set<uint64_t> withdrawn_ ABSL_GUARDED_BY(mutex_);
  std::deque<uint64_t> oldest_first_ ABSL_GUARDED_BY(mutex_);  // the same ids
};

}  // namespace sparseops
