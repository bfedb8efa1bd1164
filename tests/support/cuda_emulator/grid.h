#pragma once

#include <cuda_runtime.h>

namespace sparseops::emulator {

inline constexpr size_t kMaxParameterBytes = 4096;

// Runs a kernel. Its blocks, their warps and the warps' lanes each run in a shuffled order, which
// exposes code that depends on the order. Only one thread may call this at a time.
void RunGrid(const Kernel& kernel, const void* parameters, dim3 grid, dim3 block);

}  // namespace sparseops::emulator
