#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/device_rows.h"
#include "kernels/cuda/grid.h"
#include "kernels/rules/optimizers.h"

namespace sparseops::cuda {

// A StepJob on the device.
struct StepTask {
  int64_t first_block;
  DeviceRows rows;
  Strided slots[kMaxSlots];
  int64_t dim;
  DeviceBags groups;
  DeviceRows gradients;
  const void* scales;
  StepConstants<float> float_constants;
  StepConstants<double> double_constants;
  // For row-wise Adagrad, a power of two that is at most kWarpThreads.
  int64_t threads_per_row;
  bool wide;  // rows, slots and gradients can all be read kWideBytes at a time
  bool in_order;
};

cudaError_t LaunchStep(DType dtype, StepRule rule, const TaskGrid<StepTask>& grid,
                       cudaStream_t stream);

}  // namespace sparseops::cuda
