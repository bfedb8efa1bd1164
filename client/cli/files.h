// Reads and writes the command line's text files and standard streams.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "kernels/base/status.h"

namespace sparseops::cli {

// Reads a whole UTF-8 file, or standard input for the path "-". It removes byte-order marks, and
// turns every kind of line end into "\n".
absl::StatusOr<std::string> ReadText(const std::string& path);

// Returns false and sets errno if it fails.
bool WriteAndFlush(std::FILE* file, std::string_view text);

// Returns the error "cannot VERB NAME", with the reason that errno gives.
absl::Status FileError(std::string_view verb, std::string_view name);

}  // namespace sparseops::cli
