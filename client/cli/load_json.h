#pragma once

#include "client/cli/json.h"
#include "client/cli/load_report.h"

namespace sparseops::cli {

Json ToJson(const LoadReport& report);

}  // namespace sparseops::cli
