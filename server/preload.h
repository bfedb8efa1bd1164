#pragma once

#include <span>
#include <string>

#include "server/engine/engine.h"

namespace sparseops {

// Reads what the `--load [NAME=]FILE[:TENSOR]` arguments name, and replaces all read-only tables
// with it at once. After an error the old ones are still served. Files are copied, never
// mapped, so overwriting one later changes nothing.
absl::Status PreloadTables(Engine& engine, std::span<const std::string> arguments,
                           absl::FunctionRef<bool()> cancelled);

}  // namespace sparseops
