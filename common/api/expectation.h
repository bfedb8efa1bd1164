#pragma once

#include <cstdint>

namespace sparseops {

// What a call says of a table. service.proto describes it.
struct Expectation {
  uint64_t tag = 0;  // 0 expects nothing
  int64_t confirmed = 0;
  bool any_name = false;
};

}  // namespace sparseops
