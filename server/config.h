// Reads the server's --config file.
#pragma once

#include <istream>
#include <string>
#include <vector>

#include "kernels/base/status.h"

namespace sparseops {

// One setting of the file, as it would be written on the command line.
struct ConfigEntry {
  std::string flag;                 // without the leading dashes
  std::vector<std::string> values;  // one for each item of an array
};

// Parses a TOML file whose keys are the names of flags, written with dashes or underscores.
absl::StatusOr<std::vector<ConfigEntry>> ReadConfig(std::istream& toml);

}  // namespace sparseops
