#pragma once

#include <cuda_runtime.h>

namespace sparseops::emulator {

inline constexpr size_t kMaxParameterBytes = 4096;

// Runs a kernel, with its blocks, their warps and the warps' lanes each in shuffled order. One
// caller at a time.
void RunGrid(const Kernel& kernel, const void* parameters, dim3 grid, dim3 block);

}  // namespace sparseops::emulator
