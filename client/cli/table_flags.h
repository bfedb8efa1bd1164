// A table's settings, from flags.
#pragma once

#include <optional>
#include <string>

#include "client/cli/command.h"
#include "sparseops/types.h"

namespace sparseops::cli {

Parameter OptimizerFlag();
Parameter DeviceFlag();
// A table's defaults. `more` follows the name of each value, such as "|none".
Parameter PoolingFlag(const std::string& more = "");
Parameter PaddingKeyFlag(const std::string& more = "");
Parameter MissingFlag(const std::string& more = "");
Parameter RowTypeFlag(const std::string& fallback);

// From such text as "ftrl:lr=0.1,l1=0.01" and "uniform:low=-1,high=1".
absl::StatusOr<std::optional<client::Optimizer>> ReadOptimizer(const Arguments& arguments);
absl::StatusOr<client::Initializer> ReadInitializer(const Arguments& arguments);
// A flag that is absent or "none" sets no default.
absl::StatusOr<client::LookupDefaults> ReadDefaults(const Arguments& arguments);

}  // namespace sparseops::cli
