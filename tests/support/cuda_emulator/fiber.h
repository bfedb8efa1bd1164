// Cooperative threads, so that a kernel's thread can wait for its neighbours. Their state is
// global, so only one host thread may use them at a time.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sparseops::emulator {

inline constexpr int kMaxFibers = 1024;

// Runs a fiber until it yields. One that has never run starts in `body`, which must not return.
void Resume(int fiber, void (*body)());
void Yield();

inline constexpr size_t kStackBytes = 256 << 10;  // enough for a sanitizer's report
extern std::byte stacks[kMaxFibers][kStackBytes];

inline bool IsOnFiberStack(uintptr_t address) {
  return address - reinterpret_cast<uintptr_t>(stacks) < sizeof(stacks);
}

}  // namespace sparseops::emulator
