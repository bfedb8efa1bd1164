// Launches kernels, and tells their threads which work is theirs.
#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/grid.h"

namespace sparseops::cuda {

// Runs `blocks` blocks of kBlockThreads threads. A kernel takes one struct of arguments.
template <typename Args>
cudaError_t Launch(void (*kernel)(Args), int64_t blocks, Args args, cudaStream_t stream) {
  static_assert(sizeof(Args) <= 4096, "CUDA's limit on a kernel's parameters");
  if (blocks == 0) return cudaSuccess;  // CUDA refuses an empty grid
  if (blocks > INT32_MAX) return cudaErrorInvalidConfiguration;
  void* parameters[] = {&args};
  return cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(blocks)), dim3(kBlockThreads),
                          parameters, 0, stream);
}

// Returns this thread's index in the grid, counted from the first thread of `first_block`.
__device__ __forceinline__ int64_t ThreadIndex(int64_t first_block = 0) {
  return (static_cast<int64_t>(blockIdx.x) - first_block) * kBlockThreads + threadIdx.x;
}

// Finds the task that owns this thread's block, by binary search.
template <typename Task>
__device__ __forceinline__ const Task& TaskOfBlock(const TaskGrid<Task>& grid) {
  int low = 0;
  for (int high = static_cast<int>(grid.count); high - low > 1;) {
    const int middle = low + (high - low) / 2;
    if (grid.tasks[middle].first_block <= blockIdx.x) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return grid.tasks[low];
}

}  // namespace sparseops::cuda
