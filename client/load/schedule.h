// Decides when the calls of an open loop are due, and which caller sends each one.
#pragma once

#include <optional>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "client/load/histogram.h"
#include "client/load/random.h"

namespace sparseops::load {

// Generates the arrival times of a Poisson process that is conditioned on its count: there are
// exactly rate * length of them, so even a short step offers the requested rate. It is thread-safe.
class Arrivals {
 public:
  Arrivals(Nanos start, Nanos length, double rate, uint64_t seed);

  // Returns the times in rising order, and nothing after the last.
  std::optional<Nanos> Next();

 private:
  const Nanos end_;
  absl::Mutex mutex_;
  Random random_ ABSL_GUARDED_BY(mutex_);
  Seconds time_left_ ABSL_GUARDED_BY(mutex_);
  int64_t count_left_ ABSL_GUARDED_BY(mutex_);
};

// A semaphore that wakes the most recent waiter first. A light load then stays on a few callers,
// whose caches and sockets are warm, whereas taking turns would add to every latency. It is
// thread-safe, and must outlive the threads that use it.
class LifoSemaphore {
 public:
  explicit LifoSemaphore(int permits) : permits_(permits) {}

  void Acquire();
  void Release();

 private:
  struct Waiter {
    absl::CondVar wake;
    bool has_permit = false;
  };

  absl::Mutex mutex_;
  int permits_ ABSL_GUARDED_BY(mutex_);
  std::vector<Waiter*> waiters_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sparseops::load
