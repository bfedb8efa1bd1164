// Tables, as text and as JSON.
#pragma once

#include <span>
#include <string>

#include "client/cli/json.h"
#include "sparseops/types.h"

namespace sparseops::cli {

inline constexpr std::string_view kInitializers[] = {"zeros", "uniform", "normal"};  // by Kind

// Those that its kind has.
Json::Members SettingsOf(const client::Initializer& init);

// A line for each table.
std::string FormatTables(std::span<const client::TableInfo> tables);
// A line for each setting and counter.
std::string Describe(const client::TableInfo& table);
Json ToJson(const client::TableInfo& table);

}  // namespace sparseops::cli
