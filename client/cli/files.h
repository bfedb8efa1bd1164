// The command's text input and output.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "kernels/base/status.h"

namespace sparseops::cli {

// A whole UTF-8 file without its byte-order mark, and with "\n" for every line end. "-" is standard
// input.
absl::StatusOr<std::string> ReadText(const std::string& path);

// Writes and flushes. After false, FileError says why.
bool Put(std::FILE* file, std::string_view text);
absl::Status FileError(std::string_view verb, std::string_view name);

}  // namespace sparseops::cli
