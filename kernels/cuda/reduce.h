// The launcher of the Reduce kernel.
#pragma once

#include <cuda_runtime.h>

#include "kernels/backend/tensor_jobs.h"

namespace sparseops::cuda {

cudaError_t LaunchReduce(const ReduceJob& job, cudaStream_t stream);

}  // namespace sparseops::cuda
