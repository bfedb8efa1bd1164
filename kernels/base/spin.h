// Busy-waiting, for places where waking from sleep would be a large part of a small call's latency.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

namespace sparseops {

// Calls `poll` until it returns true or the time `end` is reached, and yields the core between
// polls. It may return early, so the caller must be ready to wait by sleeping afterwards.
//
// It is thread-safe. The static state belongs to one type of `poll`, and so to one call site. Only
// one thread spins there at a time, and the others return at once.
template <typename Poll>
void SpinUntil(std::chrono::steady_clock::time_point end, Poll poll) {
  using Clock = std::chrono::steady_clock;
  using std::chrono::milliseconds;
  static std::atomic_flag spinning;
  static Clock::time_point backoff_end;
  static milliseconds backoff;
  if (spinning.test_and_set(std::memory_order_acquire)) return;
  for (Clock::time_point now = Clock::now(); backoff_end <= now && now < end && !poll();) {
    const Clock::time_point before = Clock::now();
    std::this_thread::yield();
    now = Clock::now();
    if (now - before < milliseconds(1)) continue;
    // Another thread kept the core for a long time. A sleeping thread would have been woken ahead
    // of it, so stop spinning for a while, and for longer if this keeps happening.
    const bool again = before < backoff_end + milliseconds(50);
    backoff = again ? std::min(8 * backoff, milliseconds(5000)) : milliseconds(10);
    backoff_end = now + backoff;
  }
  spinning.clear(std::memory_order_release);
}

}  // namespace sparseops
