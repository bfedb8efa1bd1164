// How work is divided into blocks of threads. Like every header that a .cu file includes, this one
// must be valid C++17 and must not include Abseil.
#pragma once

#include <cstdint>

namespace sparseops::cuda {

inline constexpr int kBlockThreads = 256;
inline constexpr int kWarpThreads = 32;
// The most bytes that a thread can load with one instruction. The address must be a multiple of
// this.
inline constexpr int kWideBytes = 16;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t BlocksFor(int64_t threads) { return CeilDiv(threads, kBlockThreads); }

// Lets one launch run several jobs, such as the lookups of many tables. A task is a job on the
// device. It owns the blocks from its `first_block` up to that of the next task.
template <typename Task>
struct TaskGrid {
  const Task* tasks = nullptr;  // on the device
  int64_t count = 0;
  int64_t blocks = 0;
};

}  // namespace sparseops::cuda
