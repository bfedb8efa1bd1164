#pragma once

#include <string>

#include "client/cli/load_report.h"

namespace sparseops::cli {

// One page that has no scripts and fetches nothing. The report has at least one step.
std::string ToHtml(const LoadReport& report);

}  // namespace sparseops::cli
