// Finds environment variables that look like settings of sparseops but that the program does not
// read.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "kernels/base/status.h"

namespace sparseops {

inline constexpr char kVariablePrefix[] = "SPARSEOPS_";

// Returns the sorted names of the variables that start with kVariablePrefix but are not `known`.
// Kubernetes and other programs set such variables too, so one is an error only if it looks like a
// misspelling of a known name.
absl::StatusOr<std::vector<std::string>> UnknownVariables(std::span<const std::string> known);

}  // namespace sparseops
