// Reads the server's --config file.
#pragma once

#include <istream>
#include <map>
#include <string>
#include <vector>

#include "kernels/base/status.h"

namespace sparseops {

// The settings of the file, as they would be written on the command line. Each flag, without its
// leading dashes, has one value, or one for each item of an array.
using Config = std::map<std::string, std::vector<std::string>>;

// Parses a TOML file whose keys are the names of flags, written with dashes or underscores.
absl::StatusOr<Config> ReadConfig(std::istream& toml);

}  // namespace sparseops
