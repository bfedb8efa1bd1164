#include "kernels/cuda/quantize.h"

#include "kernels/cuda/kernels.h"

namespace sparseops::cuda {

absl::StatusOr<Launches> PrepareQuantize(const QuantizeJob& job, Workspace& /*workspace*/) {
  return Launches{std::bind_front(LaunchQuantize, job)};
}

absl::StatusOr<Launches> PrepareDequantize(const DequantizeJob& job, Workspace& /*workspace*/) {
  return Launches{std::bind_front(LaunchDequantize, job)};
}

}  // namespace sparseops::cuda
