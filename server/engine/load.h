#pragma once

#include <string_view>
#include <vector>

#include "server/engine/placement.h"

namespace sparseops {

// Reads what `[NAME=]FILE[:TENSOR]` names into new read-only tables. The file is copied, never
// mapped, so that overwriting it later changes nothing.
absl::StatusOr<std::vector<TablePtr>> LoadTables(std::string_view argument,
                                                 const Placement& placement);

}  // namespace sparseops
