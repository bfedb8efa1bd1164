#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "absl/synchronization/mutex.h"

namespace sparseops {

// Receives SIGTERM, SIGINT and SIGHUP on a thread of its own. Thread-safe. Make it before any other
// thread, so that all of them inherit its signal mask.
//
// Until `BeginServing`, a request to stop ends the process at once with code 0: nothing has been
// acknowledged yet, and recovery is safe to interrupt.
class Signals {
 public:
  enum class Event : uint8_t { kNothing, kReload, kStop };

  Signals();
  ~Signals();

  void BeginServing();
  // Waits for a request to stop or to reload. Once asked to stop, it always returns kStop.
  Event Wait(std::chrono::milliseconds timeout);
  bool stopping() const { return stopping_; }

 private:
  void OnSignal(int signal);

  absl::Mutex mutex_;
  bool serving_ ABSL_GUARDED_BY(mutex_) = false;
  bool reload_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> stopping_ = false;  // written under `mutex_`, so that Wait wakes
  std::jthread thread_;
};

}  // namespace sparseops
