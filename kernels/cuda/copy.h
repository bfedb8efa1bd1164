// The arguments and launcher of the Copy kernel.
#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/device_rows.h"

namespace sparseops::cuda {

// A CopyJob whose arrays are on the device.
struct CopyArgs {
  DeviceRows from;
  DeviceRows to;
  int64_t rows;
  int64_t bytes;
  int alignment;  // divides `bytes` and the address of every row
};

cudaError_t LaunchCopy(const CopyArgs& args, cudaStream_t stream);

// Fails if this build has no code for the current GPU.
cudaError_t LoadCopyKernel();

}  // namespace sparseops::cuda
