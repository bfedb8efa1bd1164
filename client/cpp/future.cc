// FutureBase, and the Completion behind it.
#include "client/cpp/internal/completion.h"
#include "client/cpp/internal/process.h"
#include "sparseops/client.h"

namespace sparseops::client {

void Completion::Complete() {
  absl::ReleasableMutexLock lock(&mutex_);
  complete_ = true;
  const std::vector<std::function<void()>> callbacks = std::exchange(callbacks_, {});
  lock.Release();
  for (const auto& callback : callbacks) callback();
}

// A forked child must not take the mutex, which another thread may have held at the fork.
bool Completion::Wait(Timeout timeout) {
  if (complete_ || Forked()) return true;
  if (timeout && !(timeout->count() > 0)) return false;
  const bool completed = mutex_.LockWhenWithTimeout(
      absl::Condition(this, &Completion::complete),
      timeout ? absl::Seconds(timeout->count()) : absl::InfiniteDuration());
  mutex_.Unlock();
  return completed;
}

void Completion::OnComplete(std::function<void()> callback) {
  if (!Forked()) {
    const absl::MutexLock lock(&mutex_);
    if (!complete_) return callbacks_.push_back(std::move(callback));
  }
  callback();
}

bool FutureBase::Wait(Timeout timeout) const { return completion_->Wait(timeout); }

void FutureBase::Cancel() const {
  if (!Ready()) completion_->cancel();
}

const std::string& FutureBase::request_id() const { return completion_->request_id; }

absl::Status FutureBase::Await() const {
  Wait();
  return completion_->complete() ? absl::OkStatus() : CheckNotForked();
}

void FutureBase::OnComplete(std::function<void()> callback) const {
  completion_->OnComplete(std::move(callback));
}

}  // namespace sparseops::client
