#pragma once

#include <string>
#include <vector>

#include "sparseops/types.h"

namespace sparseops::client {

// The contents of a Program. They never change, so any number of threads may read them.
struct BuiltProgram {
  std::string encoded_steps;  // the part of the request that is the same in every run
  std::vector<std::string> inputs;
  std::vector<NamedTensor> constants;
  size_t output_count = 0;
  bool uses_tables = false;
  bool has_updates = false;
};

}  // namespace sparseops::client
