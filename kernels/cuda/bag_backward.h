// The arguments and launchers of the BagBackward kernels.
#pragma once

#include <cuda_runtime.h>

#include "kernels/core/dtype.h"
#include "kernels/cuda/device_rows.h"

namespace sparseops::cuda {

// A BagBackwardJob whose arrays are on the device.
struct BagBackwardArgs {
  DeviceRows rows;
  int64_t row_count;
  DeviceBags bags;
  DType dtype;
  int64_t dim;
  Strided gradients;
  Strided out;
};

cudaError_t LaunchMaxShares(const BagBackwardArgs& args, cudaStream_t stream);
cudaError_t LaunchDots(const BagBackwardArgs& args, cudaStream_t stream);

}  // namespace sparseops::cuda
