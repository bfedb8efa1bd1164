// Finding the highest rate that keeps a latency target.
#pragma once

#include <functional>

#include "client/load/step.h"

namespace sparseops::load {

inline constexpr int kSearchSteps = 7;

// Whether the server kept up with the step, without errors and within `max_p99`.
bool MeetsTarget(const StepResult& step, Nanos max_p99);

// Bisects between 0 and a little over `capacity`, the throughput of a closed loop. Goes up from a
// rate that `meets` accepts, and down from one that it does not.
absl::Status BisectRates(double capacity,
                         const std::function<absl::StatusOr<bool>(double rate)>& meets);

}  // namespace sparseops::load
