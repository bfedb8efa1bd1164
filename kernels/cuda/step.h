// The arguments and launcher of the Step kernel.
#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/device_rows.h"
#include "kernels/cuda/grid.h"
#include "kernels/rules/optimizers.h"

namespace sparseops::cuda {

// A StepJob whose arrays are on the device.
struct StepTask {
  int64_t first_block;
  DeviceRows rows;
  Strided slots[kMaxSlots];
  int64_t dim;
  DeviceBags groups;
  DeviceRows gradients;
  const void* scales;
  const uint64_t* salts;  // for 16-bit rows, the seed of each row's rounding
  StepConstants<float> float_constants;
  StepConstants<double> double_constants;
  // For row-wise Adagrad, this is a power of two and at most kWarpThreads.
  int64_t threads_per_row;
  DType row_dtype;
  bool wide;  // rows, slots and gradients are aligned for pieces of kWideCount columns
  bool in_order;
};

cudaError_t LaunchStep(DType dtype, StepRule rule, const TaskGrid<StepTask>& grid,
                       cudaStream_t stream);

}  // namespace sparseops::cuda
