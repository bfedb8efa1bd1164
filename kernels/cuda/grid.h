// How work is cut into blocks. Like every header that a .cu file includes, this is C++17 and free
// of Abseil.
#pragma once

#include <cstdint>

namespace sparseops::cuda {

inline constexpr int kBlockThreads = 256;
inline constexpr int kWarpThreads = 32;
// The most that a thread can load at once, from an address that is a multiple of it.
inline constexpr int kWideBytes = 16;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t BlocksFor(int64_t threads) { return CeilDiv(threads, kBlockThreads); }

// Several jobs in one launch. Each task has a `first_block`, and owns the blocks from there to the
// next task's.
template <typename Task>
struct TaskGrid {
  const Task* tasks = nullptr;  // on the device
  int64_t count = 0;
  int64_t blocks = 0;
};

}  // namespace sparseops::cuda
