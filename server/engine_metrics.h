// The metrics that are read from the engine and the process at each scrape.
#pragma once

#include "server/monitoring/metrics.h"

namespace sparseops {

class Engine;

// Reports the tables, the GPU's streams, the log and snapshots.
void ReportEngine(const Engine& engine, MetricWriter& out);
// Reports resident memory and CPU time.
void ReportProcess(MetricWriter& out);

}  // namespace sparseops
