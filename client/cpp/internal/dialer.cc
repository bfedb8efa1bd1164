#include "client/cpp/internal/dialer.h"

namespace sparseops::client {
namespace {

constexpr std::chrono::milliseconds kDialPeriod(500);
// A name server that does not answer would keep a channel connecting for minutes.
constexpr std::chrono::seconds kLongestDial(5);

}  // namespace

std::shared_ptr<const Channel> Dialer::Current() {
  const std::lock_guard lock(mutex_);
  if (lost_) Redial();
  return current_;
}

bool Dialer::Connected() const {
  const std::lock_guard lock(mutex_);
  return current_->grpc->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
}

void Dialer::MarkLost(Clock::time_point since) {
  const std::lock_guard lock(mutex_);
  if (since >= replaced_) lost_ = true;
}

void Dialer::MarkFound() {
  if (!lost_) return;
  const std::lock_guard lock(mutex_);
  lost_ = false;
  candidate_.reset();
}

bool Dialer::Usable() {
  if (!lost_) return true;
  const std::lock_guard lock(mutex_);
  if (lost_) Redial();
  return !lost_;
}

void Dialer::Redial() {
  const Clock::time_point now = Clock::now();
  if (candidate_ != nullptr) {
    const grpc_connectivity_state state = candidate_->grpc->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) {
      current_ = std::exchange(candidate_, nullptr);
      replaced_ = now;
      lost_ = false;
      return;
    }
    if (state != GRPC_CHANNEL_TRANSIENT_FAILURE && now < dialed_ + kLongestDial) return;
  }
  if (now < dialed_ + kDialPeriod) return;
  dialed_ = now;
  candidate_ = dial_();
  candidate_->grpc->GetState(/*try_to_connect=*/true);
}

}  // namespace sparseops::client
