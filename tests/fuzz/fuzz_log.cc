// Fuzzes the write-ahead log.
#include "tests/fuzz/data_directory.h"

namespace sparseops::fuzz {

std::vector<Parts> Seeds() { return DirectorySeeds(Files::kLog); }
absl::Status Run(const Parts& parts) { return RunDirectory(Files::kLog, parts); }

}  // namespace sparseops::fuzz
