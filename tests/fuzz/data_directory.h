// Fuzzing some of the files of a data directory, which has a snapshot and a log.
#pragma once

#include "tests/fuzz/fuzzer.h"

namespace sparseops::fuzz {

enum class Files : uint8_t { kLog, kSnapshot };

std::vector<Parts> DirectorySeeds(Files files);
// A part is a byte that names a file, and then either an entry for it, which gets a valid
// checksum, or all of its bytes. Files that no part names stay as they are.
absl::Status RunDirectory(Files files, const Parts& parts);

}  // namespace sparseops::fuzz
