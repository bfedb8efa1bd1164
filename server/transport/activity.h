// Counts the work under way, so that a stopping server knows how long to wait.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace sparseops {

// Adds one to a counter for as long as it lives.
class ScopedCount {
 public:
  explicit ScopedCount(std::atomic<int64_t>& counter) : counter_(counter), value_(++counter) {}
  ScopedCount(const ScopedCount&) = delete;
  ~ScopedCount() { --counter_; }

  // The counter's value just after this added to it.
  int64_t value() const { return value_; }

 private:
  std::atomic<int64_t>& counter_;
  const int64_t value_;
};

// What all calls together are doing, and how far the server has come in stopping. Thread-safe. It
// outlives the calls.
class Activity {
 public:
  // The number of requests and transfers whose replies have not been sent yet.
  std::atomic<int64_t>& in_flight() { return in_flight_; }
  // A call is working while it is queued or running, but not while it waits for its client.
  void BeginWork() { ++working_; }
  void EndWork();

  // Waits for the calls in flight, but at most for `limit`. It also gives up once all of them have
  // waited on their clients for `patience`.
  void Drain(std::chrono::milliseconds limit, std::chrono::milliseconds patience);
  // Waits, after Drain, for the calls that were still computing.
  void WaitForWork() const;

  bool refuses_requests() const { return stage_ != Stage::kServing; }
  // Whether Drain now wants a call interrupted. Ops and programs are `open_ended`: they can run for
  // any length of time, so they are interrupted early.
  bool Interrupts(bool open_ended) const {
    return stage_ >= (open_ended ? Stage::kHurrying : Stage::kDrained);
  }

 private:
  enum class Stage : uint8_t { kServing, kDraining, kHurrying, kDrained };

  std::atomic<int64_t> in_flight_ = 0;
  std::atomic<int64_t> working_ = 0;
  std::atomic<int64_t> work_done_ = 0;  // the calls of EndWork so far
  std::atomic<Stage> stage_ = Stage::kServing;
};

}  // namespace sparseops
