#include "kernels/cuda/reduce.h"

#include "kernels/cuda/kernels.h"

namespace sparseops::cuda {

absl::StatusOr<Launches> PrepareReduce(const ReduceJob& job, Workspace& /*workspace*/) {
  return Launches{std::bind_front(LaunchReduce, job)};
}

}  // namespace sparseops::cuda
