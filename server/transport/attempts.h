// The server's side of ChangeAttempt in service.proto.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <mutex>
#include <unordered_set>

#include "kernels/base/status.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops {

// Thread-safe.
class Attempts {
 public:
  using Clock = std::chrono::steady_clock;

  Attempts();

  v1::ServerTime Now() const;
  // Takes note of the attempts that it withdraws, and gives its deadline.
  absl::StatusOr<Clock::time_point> Receive(const v1::ChangeAttempt& attempt);
  bool IsWithdrawn(uint64_t id) const;

 private:
  static constexpr size_t kRemembered = 1 << 15;

  const uint64_t clock_;
  const Clock::time_point start_ = Clock::now();
  mutable std::mutex mutex_;
  std::unordered_set<uint64_t> withdrawn_;
  std::deque<uint64_t> oldest_first_;
};

}  // namespace sparseops
