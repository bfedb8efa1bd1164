#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/device_rows.h"
#include "kernels/cuda/grid.h"
#include "kernels/rules/pooling.h"

namespace sparseops::cuda {

// What one thread reads.
enum class PoolPath : uint8_t {
  kWide,    // kWideBytes of each row of a bag
  kNarrow,  // one element of each row of a bag
  kRun,     // a bag of single elements that lie side by side
};

// A PoolJob on the device.
struct PoolTask {
  int64_t first_block;
  DeviceRows rows;
  DeviceBags bags;
  const void* weights;
  const void* divisors;
  double fill;
  Strided out;
  int64_t threads_per_bag;
  PoolPath path;
  bool wide_out;  // `out` is aligned to kWideBytes
};

cudaError_t LaunchPool(DType dtype, Reduction reduction, const TaskGrid<PoolTask>& grid,
                       cudaStream_t stream);

}  // namespace sparseops::cuda
