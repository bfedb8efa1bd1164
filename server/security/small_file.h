#pragma once

#include <string>

#include "kernels/base/status.h"

namespace sparseops {

// Reads the whole of a regular file of tokens, keys or certificates. An error names the path.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path);

}  // namespace sparseops
