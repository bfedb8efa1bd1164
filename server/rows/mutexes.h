// The two kinds of mutex that a table has. Calls take them through server/tables/locks.h.
#pragma once

#include <cstdint>

#include "absl/synchronization/mutex.h"
#include "kernels/base/status.h"

namespace sparseops {

// A reader-writer mutex whose waits end with an error when the call is interrupted (see WorkScope).
// A waiting writer keeps new readers out.
class InterruptibleMutex {
 public:
  enum class Mode : uint8_t { kShared, kExclusive };

  absl::Status Lock(Mode mode);
  void Unlock(Mode mode);

  // These two are for std::lock_guard. They are never interrupted.
  void lock();                                 // NOLINT(readability-identifier-naming)
  void unlock() { Unlock(Mode::kExclusive); }  // NOLINT(readability-identifier-naming)

 private:
  bool IsFree(Mode mode) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Mutex mutex_;
  absl::CondVar changed_;
  int readers_ ABSL_GUARDED_BY(mutex_) = 0;
  int waiting_writers_ ABSL_GUARDED_BY(mutex_) = 0;
  bool has_writer_ ABSL_GUARDED_BY(mutex_) = false;
};

// Guards a table's rows. It has one part for long reads and one for brief reads, which are those on
// a network thread. A reader shares its own part, and a writer takes both in order. A writer that
// waits for a long read therefore does not hold up the brief ones.
struct RowsMutex {
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION(brief_reads) {  // NOLINT(readability-identifier-naming)
    long_reads.lock();
    brief_reads.Lock();
  }
  void unlock() ABSL_UNLOCK_FUNCTION(brief_reads) {  // NOLINT(readability-identifier-naming)
    brief_reads.Unlock();
    long_reads.unlock();
  }

  InterruptibleMutex long_reads;
  absl::Mutex brief_reads;
};

}  // namespace sparseops
