// The mutexes of a table. TableLocks takes them for a call.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "absl/synchronization/mutex.h"
#include "kernels/base/status.h"

namespace sparseops {

// A shared mutex whose waits end when the call is interrupted. A writer that waits keeps new
// readers out.
class InterruptibleMutex {
 public:
  enum class Mode : uint8_t { kShared, kExclusive };

  absl::Status Lock(Mode mode);
  void Unlock(Mode mode);

  // For std::lock_guard, and never interrupted.
  void lock();                                 // NOLINT(readability-identifier-naming)
  void unlock() { Unlock(Mode::kExclusive); }  // NOLINT(readability-identifier-naming)

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int readers_ = 0;
  int waiting_writers_ = 0;
  bool has_writer_ = false;
};

// Guards a table's rows. A reader shares one of its two parts, and a writer takes both in order. So
// a writer that waits for a long read does not hold up the brief ones.
struct RowsMutex {
  void lock() {  // NOLINT(readability-identifier-naming)
    long_reads.lock();
    brief_reads.Lock();
  }
  void unlock() {  // NOLINT(readability-identifier-naming)
    brief_reads.Unlock();
    long_reads.unlock();
  }

  InterruptibleMutex long_reads;
  absl::Mutex brief_reads;  // see WorkScope
};

}  // namespace sparseops
