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
  const uint64_t* salts;  // one a row, for 16-bit rows
  StepConstants<float> float_constants;
  StepConstants<double> double_constants;
  // For row-wise Adagrad, a power of two that is at most kWarpThreads.
  int64_t threads_per_row;
  DType row_dtype;
  bool wide;  // the columns of kWideBytes of a gradient can be read at once, in rows and slots too
  bool in_order;
};

cudaError_t LaunchStep(DType dtype, StepRule rule, const TaskGrid<StepTask>& grid,
                       cudaStream_t stream);

}  // namespace sparseops::cuda
