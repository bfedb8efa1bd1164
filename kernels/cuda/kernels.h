// The host side of each CUDA kernel. A Prepare function allocates scratch memory, uploads the job's
// host arrays, and returns the launches for Workspace::Run. It launches nothing itself, so running
// out of memory leaves every row unchanged.
#pragma once

#include <span>

#include "kernels/backend/device.h"
#include "kernels/cuda/runtime/workspace.h"

namespace sparseops::cuda {

absl::StatusOr<Launches> PrepareCopy(const CopyJob& job, Workspace& workspace);
absl::StatusOr<Launches> PrepareMap(const MapJob& job, Workspace& workspace);
absl::StatusOr<Launches> PreparePool(std::span<const PoolJob> jobs, Workspace& workspace);
absl::StatusOr<Launches> PrepareStep(std::span<const StepJob> jobs, Workspace& workspace);
absl::StatusOr<Launches> PrepareBagBackward(const BagBackwardJob& job, Workspace& workspace);
absl::StatusOr<Launches> PrepareDequantize(const DequantizeJob& job, Workspace& workspace);
absl::StatusOr<Launches> PrepareQuantize(const QuantizeJob& job, Workspace& workspace);
absl::StatusOr<Launches> PrepareReduce(const ReduceJob& job, Workspace& workspace);
absl::StatusOr<Launches> PrepareSplice(const SpliceJob& job, Workspace& workspace);
absl::StatusOr<Launches> PrepareTopK(const TopKJob& job, Workspace& workspace);

}  // namespace sparseops::cuda
