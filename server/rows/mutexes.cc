#include "server/rows/mutexes.h"

#include <chrono>

#include "kernels/base/work_scope.h"

namespace sparseops {

absl::Status InterruptibleMutex::Lock(Mode mode) {
  constexpr std::chrono::milliseconds kCheckPeriod(20);
  const int writers = mode == Mode::kExclusive ? 1 : 0;
  const auto is_free = [&] {
    return !has_writer_ && (mode == Mode::kExclusive ? readers_ : waiting_writers_) == 0;
  };
  std::unique_lock lock(mutex_);
  absl::Status status;
  waiting_writers_ += writers;
  for (bool stuck = false; status.ok() && !is_free(); stuck = true) {
    lock.unlock();
    status = WorkScope::BeforeWait(this, stuck);
    lock.lock();
    if (status.ok()) changed_.wait_for(lock, kCheckPeriod, is_free);
  }
  waiting_writers_ -= writers;
  if (!status.ok()) {
    changed_.notify_all();  // it may have kept readers out
    return status;
  }
  has_writer_ = mode == Mode::kExclusive;
  readers_ += 1 - writers;
  lock.unlock();
  WorkScope::Acquired(this);
  return status;
}

void InterruptibleMutex::Unlock(Mode mode) {
  const std::lock_guard lock(mutex_);
  has_writer_ = false;
  if (mode == Mode::kExclusive || --readers_ == 0) changed_.notify_all();
}

void InterruptibleMutex::lock() {
  const WorkScope::Uninterruptible until_locked;
  Lock(Mode::kExclusive).IgnoreError();
}

}  // namespace sparseops
