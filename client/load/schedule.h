// When an open loop's calls fall due, and which caller sends each.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "client/load/histogram.h"
#include "client/load/random.h"

namespace sparseops::load {

// A Poisson process, given that its count over a span of time is the expected one. So a short step
// offers the rate that it names. Thread-safe.
class Arrivals {
 public:
  Arrivals(Nanos start, Nanos length, double rate, uint64_t seed);

  // Nothing after the last.
  std::optional<Nanos> Next();

 private:
  std::mutex mutex_;
  Random random_;
  Nanos end_;
  Seconds time_left_;
  int64_t count_left_;
};

// A semaphore that lets in the thread that came last. A light load then stays on a few callers,
// whose caches and sockets are warm; taking turns would add to every latency.
class WarmestFirst {
 public:
  explicit WarmestFirst(int places) : places_(places) {}

  void Enter();
  void Leave();

 private:
  struct Waiter {
    std::condition_variable wake;
    bool admitted = false;
  };

  std::mutex mutex_;
  int places_;
  std::vector<Waiter*> waiters_;
};

}  // namespace sparseops::load
