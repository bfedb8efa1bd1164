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
  static std::atomic_flag spinning;
  static Clock::time_point crowded_until;
  if (spinning.test_and_set(std::memory_order_acquire)) return;
  for (Clock::time_point now = Clock::now(); crowded_until <= now && now < end && !poll();) {
    const Clock::time_point before = Clock::now();
    std::this_thread::yield();
    now = Clock::now();
    // A sleeper would have been woken ahead of so long a job. This keeps such waits to 1% of the
    // time.
    if (now - before > std::chrono::milliseconds(1)) {
      crowded_until =
          now + std::min<Clock::duration>(100 * (now - before), std::chrono::seconds(1));
    }
  }
  spinning.clear(std::memory_order_release);
}

}  // namespace sparseops
