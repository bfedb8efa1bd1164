// Describes tables as text and as JSON.
#pragma once

#include <span>
#include <string>

#include "client/cli/json.h"
#include "sparseops/types.h"

namespace sparseops::cli {

// The names of the initializers, in the order of Initializer::Kind.
inline std::vector<std::string> InitializerNames() { return {"zeros", "uniform", "normal"}; }

// Returns the settings that an initializer of this kind has.
Json::Members SettingsOf(const client::Initializer& init);

// Returns a line that says how the table's shards disagree, or nothing if they agree.
std::string FormatDisagreement(const client::TableInfo& table);
// Lists the tables, one on each line.
std::string FormatTables(std::span<const client::TableInfo> tables);
// Lists one table's settings and counters, one on each line.
std::string Describe(const client::TableInfo& table);
Json ToJson(const client::TableInfo& table);

}  // namespace sparseops::cli
