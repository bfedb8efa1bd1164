// Waiting without sleeping, since waking from sleep is a large part of a small call.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

namespace sparseops {

// Calls `poll` until it gives true or `end` has come. It gives up at once if another thread spins
// in the same place, and lets any other work on its core go first.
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
    // A sleeper would have been woken ahead of so long a job. If it keeps happening, rest longer.
    const bool again = before < backoff_end + milliseconds(50);
    backoff = again ? std::min(8 * backoff, milliseconds(5000)) : milliseconds(10);
    backoff_end = now + backoff;
  }
  spinning.clear(std::memory_order_release);
}

}  // namespace sparseops
