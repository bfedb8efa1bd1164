// Small files, read and written whole.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "kernels/core/status.h"

namespace sparseops::cli {

// "-" is standard input.
absl::StatusOr<std::string> ReadFile(const std::string& path);
absl::Status WriteFile(const std::string& path, std::string_view text);
// Whether WriteFile could, without changing anything.
absl::Status CheckWritable(const std::string& path);

// Writes and flushes. After false, FileError says why.
bool Put(std::FILE* file, std::string_view text);
absl::Status FileError(std::string_view verb, std::string_view name);

}  // namespace sparseops::cli
