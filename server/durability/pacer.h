#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <thread>
#include <utility>

namespace sparseops {

// Makes an import, an export or a snapshot give way to lookups. At full speed such a job would keep
// several threads busy, and on a small machine a lookup would then wait milliseconds for a core. It
// is for one thread.
class Pacer {
 public:
  // `reads` counts the calls to give way to, and outlives the pacer.
  Pacer(const std::atomic<int64_t>& reads, int threads) : reads_(reads), threads_(threads) {}

  // Call it after each block. If there has been a lookup in the last second, it sleeps in
  // proportion to the CPU time that the block took.
  void Rest() {
    constexpr int kRestOnOneCore = 8;
    const auto now = std::chrono::steady_clock::now();
    if (const int64_t reads = reads_; std::exchange(seen_, reads) != reads) {
      give_way_until_ = now + std::chrono::seconds(1);
    }
    const std::chrono::nanoseconds work = ThreadTime() - work_before_;
    if (now < give_way_until_) std::this_thread::sleep_for(work * kRestOnOneCore / threads_);
    work_before_ = ThreadTime();
  }

 private:
  static std::chrono::nanoseconds ThreadTime() {
    timespec time = {};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  const std::atomic<int64_t>& reads_;
  const int threads_;
  int64_t seen_ = reads_;
  std::chrono::steady_clock::time_point give_way_until_;
  std::chrono::nanoseconds work_before_ = ThreadTime();
};

}  // namespace sparseops
