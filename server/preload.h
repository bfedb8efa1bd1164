#pragma once

#include <span>
#include <string>

#include "server/engine/engine.h"

namespace sparseops {

// Reads what the `--load [NAME=]FILE[:TENSOR]` arguments name, and puts it in the place of all
// read-only tables at once. After an error the old ones still serve. Files are copied, never
// mapped, so overwriting one later changes nothing.
absl::Status LoadTables(Engine& engine, std::span<const std::string> arguments,
                        absl::FunctionRef<bool()> cancelled);

}  // namespace sparseops
