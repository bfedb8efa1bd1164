#pragma once

#include <string>

#include "client/cli/load_report.h"

namespace sparseops::cli {

// Latency against throughput, as SVG. The page styles it: the classes s0 and on are the series of
// kPercentiles. Empty if no step has a latency.
std::string LatencyPlot(const LoadReport& report);

}  // namespace sparseops::cli
