// A table's settings, from flags and back.
#pragma once

#include <optional>
#include <string>

#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cpp/types.h"

namespace sparseops::cli {

Parameter OptimizerFlag();
Parameter DeviceFlag();
Parameter RowTypeFlag(const std::string& fallback);

// From such text as "ftrl:lr=0.1,l1=0.01" and "uniform:low=-1,high=1".
absl::StatusOr<std::optional<client::Optimizer>> ReadOptimizer(const Arguments& arguments);
absl::StatusOr<client::Initializer> ReadInitializer(const Arguments& arguments);

// A line for each table.
std::string FormatTables(std::span<const client::TableInfo> tables);
// A line for each setting and counter.
std::string Describe(const client::TableInfo& table);
Json ToJson(const client::TableInfo& table);

}  // namespace sparseops::cli
