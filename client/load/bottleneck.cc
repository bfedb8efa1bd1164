#include "client/load/bottleneck.h"

#include <cmath>

#include "kernels/base/status.h"

namespace sparseops::load {
namespace {

std::string Percent(double share) { return Cat(std::lround(100 * share), "%"); }

}  // namespace

bool RanOutOfCallers(const StepResult& step) { return step.tally.queued > 0.01 * step.tally.calls; }

std::optional<std::string> ClientBottleneck(const StepResult& step) {
  const Tally& tally = step.tally;
  if (step.paused_share > 0.1) {
    return Cat("it was not let run for ", Percent(step.paused_share),
               " of the time; give it more CPU, or a machine of its own");
  }
  // A single caller polls for its reply and so uses a whole core, which is not a bottleneck.
  if (step.cpu_share > 0.85 && step.plan.concurrency > 1) {
    return Cat("it used ", Percent(step.cpu_share), " of its cores; give it more, or run several");
  }
  if (step.busy_share > 0.95 && step.cpu_share > 0.3 && step.plan.concurrency > 1) {
    return Cat("it used ", Percent(step.cpu_share),
               " of its cores and other processes the rest; give it cores of its own");
  }
  const double preparing = Seconds(tally.preparing) / (tally.preparing + tally.calling);
  if (preparing > 0.25 && (!step.plan.rate || RanOutOfCallers(step))) {
    return Cat("its callers spent ", Percent(preparing),
               " of their time drawing keys; raise --concurrency");
  }
  const Histogram latency = tally.Latency();
  for (const int percent : {50, 99}) {
    const double late = Seconds(tally.send_lag.Percentile(percent)) / latency.Percentile(percent);
    if (latency.count() == 0 || late <= 0.5) continue;
    return Cat("it sent calls late by ", Percent(late), " of the p", percent,
               "; give it more CPU, or a machine of its own");
  }
  return std::nullopt;
}

}  // namespace sparseops::load
