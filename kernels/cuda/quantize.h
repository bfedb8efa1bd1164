// The launchers of the Quantize and Dequantize kernels.
#pragma once

#include <cuda_runtime.h>

#include "kernels/backend/tensor_jobs.h"

namespace sparseops::cuda {

cudaError_t LaunchQuantize(const QuantizeJob& job, cudaStream_t stream);
cudaError_t LaunchDequantize(const DequantizeJob& job, cudaStream_t stream);

}  // namespace sparseops::cuda
