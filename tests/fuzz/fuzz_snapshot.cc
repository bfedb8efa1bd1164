// Fuzzes the snapshot and its table files.
#include "tests/fuzz/data_directory.h"

namespace sparseops::fuzz {

std::vector<Parts> Seeds() { return DirectorySeeds(Files::kSnapshot); }
absl::Status Run(const Parts& parts) { return RunDirectory(Files::kSnapshot, parts); }

}  // namespace sparseops::fuzz
