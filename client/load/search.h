// Finds the highest rate at which the server meets a latency target.
#pragma once

#include <functional>

#include "client/load/step.h"
#include "kernels/base/status.h"

namespace sparseops::load {

// Whether the server kept up with the step, without errors and within `max_p99`.
bool MeetsTarget(const StepResult& step, Nanos max_p99);

// Bisects the rates between 0 and a little over `capacity`, which is a closed loop's throughput.
// `meets` tries a rate and says whether it met the target. It must keep the results that it needs.
absl::Status BisectRates(double capacity,
                         const std::function<absl::StatusOr<bool>(double rate)>& meets);

}  // namespace sparseops::load
