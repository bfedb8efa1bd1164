// Stands in for this folder in a build without the CUDA Toolkit.
#include "kernels/cuda/device.h"

namespace sparseops {

absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(const CudaOptions& /*options*/) {
  return absl::FailedPreconditionError("this build has no CUDA support");
}

}  // namespace sparseops
