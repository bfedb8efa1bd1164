#pragma once

#include <cuda_runtime.h>

#include <tuple>

#include "kernels/cuda/device_rows.h"
#include "kernels/cuda/grid.h"
#include "kernels/rules/pooling.h"

namespace sparseops::cuda {

inline constexpr int kWideCodes = 8;

// What one thread reads.
enum class PoolPath : uint8_t {
  kWide,    // kWideBytes of each row of a bag; of a quantized row, kWideCodes codes
  kNarrow,  // one element of each row of a bag; of an int8 row, a 4-byte word
  kRun,     // a bag of single elements that lie side by side
};

// A PoolJob on the device.
struct PoolTask {
  int64_t first_block;
  DeviceRows rows;
  DeviceBags bags;
  const void* weights;
  const void* divisors;
  int64_t dim;
  double fill;
  Strided out;
  int64_t threads_per_bag;
  PoolPath path;
  bool wide_out;  // `out` is aligned to kWideBytes
};

// What selects the kernel: the dtype, the code bits and the reduction of a PoolJob.
using PoolKind = std::tuple<DType, int, Reduction>;

cudaError_t LaunchPool(PoolKind kind, const TaskGrid<PoolTask>& grid, cudaStream_t stream);

}  // namespace sparseops::cuda
