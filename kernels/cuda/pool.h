// The arguments and launcher of the Pool kernel.
#pragma once

#include <cuda_runtime.h>

#include <tuple>

#include "kernels/cuda/device_rows.h"
#include "kernels/cuda/grid.h"
#include "kernels/rules/pooling.h"

namespace sparseops::cuda {

// The number of quantized values that a thread reads from each row on the wide path.
inline constexpr int kWideCodes = 8;

// Says what one thread reads, which depends on how the rows are aligned.
enum class PoolPath : uint8_t {
  kWide,    // kWideBytes of each row of a bag; of a quantized row, kWideCodes codes
  kNarrow,  // one element of each row of a bag; of an int8 row, a 4-byte word
  kRun,     // a bag of single elements that lie side by side
};

// A PoolJob whose arrays are on the device.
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

// The dtype, code bits and reduction of a PoolJob, which together select the kernel.
using PoolKind = std::tuple<DType, int, Reduction>;

cudaError_t LaunchPool(PoolKind kind, const TaskGrid<PoolTask>& grid, cudaStream_t stream);

}  // namespace sparseops::cuda
