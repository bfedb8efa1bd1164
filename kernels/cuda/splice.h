// The arguments and launcher of the Splice kernel.
#pragma once

#include <cuda_runtime.h>

#include "kernels/backend/tensor_jobs.h"

namespace sparseops::cuda {

struct SpliceArgs {
  SpliceJob job;  // with its runs on the device
  int64_t size;
};

cudaError_t LaunchSplice(const SpliceArgs& args, cudaStream_t stream);

}  // namespace sparseops::cuda
