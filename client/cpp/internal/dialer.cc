#include "client/cpp/internal/dialer.h"

namespace sparseops::client {
namespace {

constexpr std::chrono::milliseconds kDialPeriod(500);
// Without this limit, a name server that does not answer would keep a channel waiting for minutes.
constexpr std::chrono::seconds kLongestDial(5);

}  // namespace

std::shared_ptr<const Channel> Dialer::Current() {
  const absl::MutexLock lock(&mutex_);
  if (lost_) Redial();
  return current_;
}

bool Dialer::Connected() const {
  const absl::MutexLock lock(&mutex_);
  return current_->State(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
}

void Dialer::MarkLost(Clock::time_point since) {
  const absl::MutexLock lock(&mutex_);
  if (since >= replaced_at_) lost_ = true;
}

void Dialer::MarkFound() {
  if (!lost_) return;
  const absl::MutexLock lock(&mutex_);
  lost_ = false;
  candidate_.reset();
}

bool Dialer::Usable() {
  if (!lost_) return true;
  const absl::MutexLock lock(&mutex_);
  if (lost_) Redial();
  return !lost_;
}

void Dialer::Redial() {
  const Clock::time_point now = Clock::now();
  if (candidate_ != nullptr) {
    const grpc_connectivity_state state = candidate_->State(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) {
      current_ = std::exchange(candidate_, nullptr);
      replaced_at_ = now;
      lost_ = false;
      return;
    }
    if (state != GRPC_CHANNEL_TRANSIENT_FAILURE && now < dialed_at_ + kLongestDial) return;
  }
  if (now < dialed_at_ + kDialPeriod) return;
  dialed_at_ = now;
  candidate_ = dial_();
  candidate_->State(/*try_to_connect=*/true);
}

}  // namespace sparseops::client
