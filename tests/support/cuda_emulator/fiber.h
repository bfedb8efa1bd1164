// Cooperative threads, so that a kernel's thread can wait for its neighbours.
#pragma once

#include <cstdint>

namespace sparseops::emulator {

inline constexpr int kMaxFibers = 1024;

// Runs a fiber until it yields. One that has never run starts in `body`, which must not return.
void Resume(int fiber, void (*body)());
void Yield();

bool IsOnFiberStack(uintptr_t address);

}  // namespace sparseops::emulator
