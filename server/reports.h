#pragma once

#include "server/monitoring/metrics.h"

namespace sparseops {

class Engine;

// Tables, the GPU's streams, the log and snapshots.
void ReportEngine(const Engine& engine, Figures& figures);
// Resident memory and CPU time.
void ReportProcess(Figures& figures);

}  // namespace sparseops
