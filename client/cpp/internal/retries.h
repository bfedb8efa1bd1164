// Decides when a failed attempt is made again, and which error the caller gets in the end.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "kernels/base/status.h"
#include "sparseops/types.h"

namespace sparseops::client {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// How often a waiting call asks ClientOptions::interrupted.
inline constexpr auto kInterruptPeriod = std::chrono::milliseconds(50);

absl::Status CheckTimeouts(const ClientOptions& options);

// Returns `start` plus a timeout that has passed that check. No timeout counts as ten years.
Clock::time_point Later(Clock::time_point start, Timeout timeout);

// Returns how long a reply may take before it counts as late.
Clock::duration LateAfter(const ClientOptions& options);

absl::Status TimedOut(std::string_view address, Timeout timeout);
absl::Status Interrupted();

// Whether a change that ended with `status` may have been applied.
bool IsOutcomeUnknown(const absl::Status& status);

// How an attempt ended.
struct Outcome {
  absl::Status status;
  bool may_have_applied = false;    // it was a change that was sent, but got no definite answer
  bool ever_reached = false;        // this client has at some time been connected to the server
  std::optional<Seconds> pushback;  // the server is overloaded, and asks for a pause this long
  // Only the way of sending it failed. It is sent again at once, and the other fields do not count.
  bool resend = false;
};

// The failed attempts at one request. It is for one thread, and borrows the options.
class Retries {
 public:
  // The options' timeouts count from `start`.
  Retries(const ClientOptions& options, Clock::time_point start)
      : options_(&options), start_(start) {}

  // Returns the time for the next attempt after a failed one, or else the caller's error. Each of
  // the shard's `other_replicas` is tried once without a pause.
  absl::StatusOr<Clock::time_point> NextAttempt(const Outcome& failure, size_t other_replicas);

  // Returns the caller's error when time runs out between two attempts.
  absl::Status GiveUp() const;
  // Returns the caller's error when `status` ends the request, in the light of earlier attempts.
  absl::Status FinalError(const absl::Status& status) const;

  bool started() const { return attempts_ > 0; }

 private:
  const ClientOptions* options_;
  Clock::time_point start_;
  size_t attempts_ = 0;
  bool reached_ = false;     // any of the replicas has ever been reached
  absl::Status last_;        // the error of the last attempt
  absl::Status unanswered_;  // the error of the last attempt that may have been applied
};

}  // namespace sparseops::client
