#pragma once

#include <istream>
#include <string>
#include <vector>

#include "kernels/base/status.h"

namespace sparseops {

struct ConfigEntry {
  std::string flag;
  std::vector<std::string> values;
};

// The flags in a TOML file, which may spell them with underscores.
absl::StatusOr<std::vector<ConfigEntry>> ReadConfig(std::istream& toml);

}  // namespace sparseops
