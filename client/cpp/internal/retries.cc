#include "client/cpp/internal/retries.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace sparseops::client {
namespace {

constexpr Seconds kForever = std::chrono::years(10);
constexpr Seconds kFirstBackoff = std::chrono::milliseconds(5);
constexpr Seconds kLongestBackoff = std::chrono::milliseconds(400);

// Returns a random factor, so that clients that failed together do not all retry together.
double Jitter() {
  thread_local std::minstd_rand random(std::random_device{}());
  return std::uniform_real_distribution(1.0, 1.5)(random);
}

absl::Status CheckTimeout(std::string_view name, Timeout timeout) {
  if (!timeout || timeout->count() >= 0) return absl::OkStatus();
  return Invalid(name, " = ", timeout->count(), " is not 0 or more");
}

}  // namespace

absl::Status CheckTimeouts(const ClientOptions& options) {
  RETURN_IF_ERROR(CheckTimeout("timeout", options.timeout));
  return CheckTimeout("connect_timeout", options.connect_timeout);
}

Clock::time_point Later(Clock::time_point start, Timeout timeout) {
  return start + duration_cast<Clock::duration>(std::min(timeout.value_or(kForever), kForever));
}

Clock::duration LateAfter(const ClientOptions& options) {
  return duration_cast<Clock::duration>(
      std::min(options.timeout.value_or(kForever) / 4, Seconds(1)));
}

absl::Status TimedOut(std::string_view address, Timeout timeout) {
  return absl::DeadlineExceededError(Cat("no reply from ", Quoted(address),
                                         " within the timeout of ",
                                         timeout.value_or(kForever).count(), " s"));
}

absl::Status Interrupted() { return absl::CancelledError("the call was interrupted"); }

bool IsOutcomeUnknown(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsCancelled(status) || absl::IsAborted(status);
}

absl::StatusOr<Clock::time_point> Retries::NextAttempt(const Outcome& failure,
                                                       size_t other_replicas) {
  const bool retryable = absl::IsUnavailable(failure.status) || failure.pushback;
  if (!retryable || !options_->retry) return FinalError(failure.status);
  last_ = failure.status;
  reached_ |= failure.ever_reached;
  if (failure.may_have_applied) unanswered_ = failure.status;

  const Clock::time_point now = Clock::now();
  if (++attempts_ <= other_replicas) return now;
  const Clock::time_point deadline = Later(start_, options_->timeout);
  const Seconds pushback = failure.pushback.value_or(Seconds(0));
  if (Later(now, pushback) >= deadline) return GiveUp();
  if (!reached_ && now >= Later(start_, options_->connect_timeout)) return GiveUp();
  const double doublings = std::min(static_cast<double>(attempts_ - other_replicas - 1), 30.0);
  const Seconds backoff = std::min(kFirstBackoff * std::exp2(doublings), kLongestBackoff);
  return std::min(Later(now, std::max(backoff, pushback) * Jitter()), deadline);
}

absl::Status Retries::GiveUp() const {
  const double seconds = std::round(Seconds(Clock::now() - start_).count() * 10) / 10;
  const absl::Status status(last_.code(),
                            Cat(last_.message(), " (gave up after ", attempts_,
                                attempts_ == 1 ? " try in " : " tries in ", seconds, " s)"));
  return absl::IsUnavailable(status) ? status : FinalError(status);
}

absl::Status Retries::FinalError(const absl::Status& status) const {
  if (IsOutcomeUnknown(status)) {
    if (last_.ok()) return status;
    return {status.code(), Cat(status.message(), "; the try before: ", last_.message())};
  }
  if (unanswered_.ok()) return status;
  // A refusal of this attempt does not show that an earlier one was not applied.
  return absl::UnavailableError(Cat("the change may have been applied, as a try got no answer (",
                                    unanswered_.message(), "); its repeat was refused with ",
                                    absl::StatusCodeToString(status.code()), ": ",
                                    status.message()));
}

}  // namespace sparseops::client
