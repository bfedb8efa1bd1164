#pragma once

#include <string>

#include "kernels/core/status.h"

namespace sparseops {

// The whole of a regular file of secrets or certificates. An error names the path.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path);

}  // namespace sparseops
