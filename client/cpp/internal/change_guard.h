// The client's side of ChangeAttempt in service.proto.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "client/cpp/internal/retries.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops::client {

// What a client notes about an attempt at a change.
struct SentChange {
  uint64_t id = 0;
  int64_t withdrawals = 0;  // how many this process had made
  // A server that finds the deadline passed before this was given too early a one.
  Clock::time_point halfway = Clock::time_point::min();
};

// Has every later change of this process, to any server, tell that the attempt has been given up.
void Withdraw(const SentChange& change);

// For one server. Thread-safe.
class ChangeGuard {
 public:
  SentChange Begin(std::optional<Clock::time_point> deadline, v1::ChangeAttempt& attempt);
  // A reply has brought `time`. `change` is what it answers, if that is one.
  void Heard(const v1::ServerTime& time, const std::optional<SentChange>& change);

 private:
  std::mutex mutex_;
  v1::ServerTime time_;
  Clock::time_point heard_at_;
  int64_t withdrawals_told_ = 0;
};

}  // namespace sparseops::client
