#include "kernels/core/unique.h"

#include <algorithm>
#include <vector>

#include "kernels/core/hash.h"

namespace sparseops {

UniqueKeys Unique(std::span<const int64_t> keys) {
  constexpr size_t kAhead = 16;
  const size_t size = keys.size();
  UniqueKeys unique{Buffer<int64_t>(size), Buffer<int64_t>(size), Buffer<uint32_t>(size)};

  // A collision costs a mispredicted branch, so the table is sparse while it fits in cache.
  const size_t slots = std::min<size_t>(size * (size <= 32768 ? 8 : 3), UINT32_MAX);
  std::vector<uint32_t> table(slots);  // 1 + a position in `values`, or 0 when free
  const SlotHash hash;
  for (size_t i = 0; i < size; ++i) unique.inverse[i] = hash(keys[i], slots);

  uint32_t found = 0;
  for (size_t i = 0; i < size; ++i) {
    if (i + kAhead < size) __builtin_prefetch(&table[unique.inverse[i + kAhead]]);
    size_t slot = unique.inverse[i];
    while (table[slot] != 0 && unique.values[table[slot] - 1] != keys[i]) {
      if (++slot == slots) slot = 0;
    }
    if (table[slot] == 0) {
      unique.values[found] = keys[i];
      unique.counts[found] = 0;
      table[slot] = ++found;
    }
    const uint32_t position = table[slot] - 1;
    unique.inverse[i] = position;
    ++unique.counts[position];
  }
  unique.values.resize(found);
  unique.counts.resize(found);
  return unique;
}

}  // namespace sparseops
