// The variables of the environment that a program does not read.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "kernels/base/status.h"

namespace sparseops {

inline constexpr char kVariablePrefix[] = "SPARSEOPS_";

// The names that have our prefix but are not `known`, in order. Other programs and Kubernetes set
// such variables too, so only one that is a misspelling of a known name is refused.
absl::StatusOr<std::vector<std::string>> UnknownVariables(std::span<const std::string> known);

}  // namespace sparseops
