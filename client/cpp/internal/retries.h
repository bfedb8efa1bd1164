// When a failed attempt is made again, and what the caller is told in the end.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "sparseops/types.h"

namespace sparseops::client {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// How often a waiting call asks ClientOptions::interrupted.
inline constexpr auto kInterruptPeriod = std::chrono::milliseconds(50);

absl::Status CheckTimeouts(const ClientOptions& options);
// `timeout` has passed that check.
Clock::time_point Later(Clock::time_point start, Timeout timeout);

// The time after which a reply is late.
Clock::duration Patience(const ClientOptions& options);

absl::Status TimedOut(std::string_view address, Timeout timeout);
absl::Status Interrupted();
// Whether a change that ended with `status` may have been applied.
bool IsOutcomeUnknown(const absl::Status& status);

struct Failure {
  absl::Status status;
  bool may_have_applied = false;    // a change that reached the network, and got no verdict
  bool ever_reached = false;        // this client has been connected to the server
  std::optional<Seconds> pushback;  // the server is overloaded, and asks for this pause
  bool resend = false;  // in place of all that: only the way of sending failed, so it was no try
};

// For one request. The timeouts count from `start`.
class Retries {
 public:
  Retries(const ClientOptions& options, Clock::time_point start)
      : options_(&options), start_(start) {}

  // When to try again, or the caller's error. `untried` is how many other replicas there are.
  absl::StatusOr<Clock::time_point> After(const Failure& failure, size_t untried = 0);

  // The caller's error when time runs out between attempts, or when `status` cuts one short.
  absl::Status GiveUp() const;
  absl::Status Conclude(const absl::Status& status) const;

  bool started() const { return attempts_ > 0; }

 private:
  const ClientOptions* options_;
  Clock::time_point start_;
  size_t attempts_ = 0;
  bool reached_ = false;  // any of the replicas
  absl::Status last_;
  absl::Status lost_;  // of the last attempt that may have been applied
};

}  // namespace sparseops::client
