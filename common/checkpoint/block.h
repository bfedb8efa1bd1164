// The unit in which tables are imported and exported.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernels/core/tensor.h"

namespace sparseops {

// A run of consecutive entries from some of a table's columns, such as "rows" and "keys". Every
// tensor has the same first dim. A block without columns marks the end of a table.
using Block = std::vector<NamedTensor>;

// How many entries of this size to put in a block. Blocks are kept small so that handling one does
// not hold up the server's other calls.
inline int64_t EntriesPerBlock(int64_t entry_bytes) {
  constexpr int64_t kBlockBytes = 512 << 10;
  return kBlockBytes / std::max<int64_t>(entry_bytes, 1) + 1;
}

}  // namespace sparseops
