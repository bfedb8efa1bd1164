// The unit in which tables are imported and exported.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernels/core/tensor.h"

namespace sparseops {

// The next entries of some of a table's columns, as many of each.
using Block = std::vector<NamedTensor>;

// Few enough that a block does not hold up the server's other calls.
inline int64_t EntriesPerBlock(int64_t entry_bytes) {
  constexpr int64_t kBlockBytes = 512 << 10;
  return kBlockBytes / std::max<int64_t>(entry_bytes, 1) + 1;
}

}  // namespace sparseops
