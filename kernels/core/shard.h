#pragma once

#include <cstdint>

namespace sparseops {

// A server's share of the keys.
struct Shard {
  int64_t index = 0;
  int64_t count = 1;

  bool operator==(const Shard&) const = default;
};

}  // namespace sparseops
