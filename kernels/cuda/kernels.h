// The host's half of each kernel family. Each takes scratch and uploads the job's arrays, but
// launches nothing, so running out of memory leaves the rows as they were.
#pragma once

#include <span>

#include "kernels/backend/device.h"
#include "kernels/cuda/runtime/slot.h"

namespace sparseops::cuda {

absl::StatusOr<Launches> PrepareCopy(const CopyJob& job, Slot& slot);
absl::StatusOr<Launches> PrepareMap(const MapJob& job, Slot& slot);
absl::StatusOr<Launches> PreparePool(std::span<const PoolJob> jobs, Slot& slot);
absl::StatusOr<Launches> PrepareStep(std::span<const StepJob> jobs, Slot& slot);
absl::StatusOr<Launches> PrepareBagBackward(const BagBackwardJob& job, Slot& slot);
absl::StatusOr<Launches> PrepareDequantize(const DequantizeJob& job, Slot& slot);
absl::StatusOr<Launches> PrepareQuantize(const QuantizeJob& job, Slot& slot);
absl::StatusOr<Launches> PrepareReduce(const ReduceJob& job, Slot& slot);
absl::StatusOr<Launches> PrepareSplice(const SpliceJob& job, Slot& slot);
absl::StatusOr<Launches> PrepareTopK(const TopKJob& job, Slot& slot);

}  // namespace sparseops::cuda
