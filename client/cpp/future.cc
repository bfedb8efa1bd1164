#include "sparseops/future.h"

#include "client/cpp/internal/retries.h"

namespace sparseops::client {

void Completion::Complete() {
  std::unique_lock lock(mutex_);
  complete_ = true;
  const std::vector<std::function<void()>> callbacks = std::exchange(callbacks_, {});
  lock.unlock();
  completed_.notify_all();
  for (const auto& callback : callbacks) callback();
}

// In a forked child nothing more will happen, and the lock may be held.
bool Completion::Wait(Timeout timeout) {
  if (complete_ || Forked()) return true;
  if (timeout && !(timeout->count() > 0)) return false;
  std::unique_lock lock(mutex_);
  return completed_.wait_until(lock, Later(Clock::now(), timeout), [this] { return complete(); });
}

void Completion::OnComplete(std::function<void()> callback) {
  if (!Forked()) {
    const std::lock_guard lock(mutex_);
    if (!complete_) return callbacks_.push_back(std::move(callback));
  }
  callback();
}

}  // namespace sparseops::client
