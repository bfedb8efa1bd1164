#include "server/rows/mutexes.h"

#include "kernels/base/work_scope.h"

namespace sparseops {

bool InterruptibleMutex::IsFree(Mode mode) const {
  return !has_writer_ && (mode == Mode::kExclusive ? readers_ : waiting_writers_) == 0;
}

absl::Status InterruptibleMutex::Lock(Mode mode) {
  constexpr absl::Duration kCheckPeriod = absl::Milliseconds(20);
  const int writers = mode == Mode::kExclusive ? 1 : 0;
  absl::Status status;
  mutex_.Lock();
  waiting_writers_ += writers;
  for (bool stuck = false; status.ok() && !IsFree(mode); stuck = true) {
    mutex_.Unlock();
    status = WorkScope::BeforeWait(this, stuck);
    const absl::Time next_check = absl::Now() + kCheckPeriod;
    mutex_.Lock();
    while (status.ok() && !IsFree(mode) && !changed_.WaitWithDeadline(&mutex_, next_check)) {
    }
  }
  waiting_writers_ -= writers;
  if (status.ok()) {
    has_writer_ = mode == Mode::kExclusive;
    readers_ += 1 - writers;
  } else {
    changed_.SignalAll();  // Readers may have been waiting behind this writer.
  }
  mutex_.Unlock();
  if (status.ok()) WorkScope::Acquired(this);
  return status;
}

void InterruptibleMutex::Unlock(Mode mode) {
  const absl::MutexLock lock(&mutex_);
  has_writer_ = false;
  if (mode == Mode::kExclusive || --readers_ == 0) changed_.SignalAll();
}

void InterruptibleMutex::lock() {
  const WorkScope::Uninterruptible until_locked;
  Lock(Mode::kExclusive).IgnoreError();
}

}  // namespace sparseops
