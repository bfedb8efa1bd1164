#include "client/load/search.h"

namespace sparseops::load {

bool MeetsTarget(const StepResult& step, Nanos max_p99) {
  const Tally& tally = step.tally;
  // Under a loose target, a queue can grow for a whole step without showing in the p99.
  const bool kept_up = tally.completed + step.plan.concurrency >= 0.98 * tally.calls;
  return tally.calls > 0 && tally.errors.empty() && tally.unsent == 0 && kept_up &&
         tally.Latency().Percentile(99) <= max_p99;
}

absl::Status BisectRates(double capacity,
                         const std::function<absl::StatusOr<bool>(double rate)>& meets) {
  constexpr int kSearchSteps = 7;  // narrows the range to 1% of the capacity
  double low = 0;
  double high = 1.2 * capacity;
  for (int step = 0; step < kSearchSteps; ++step) {
    const double rate = (low + high) / 2;
    ASSIGN_OR_RETURN(const bool met, meets(rate));
    (met ? low : high) = rate;
  }
  return absl::OkStatus();
}

}  // namespace sparseops::load
