#include "kernels/core/unique.h"

#include <algorithm>
#include <vector>

#include "kernels/base/hash.h"
#include "kernels/base/work_scope.h"

namespace sparseops {
namespace {

// Uses a hash table with linear probing. A bucket's `Entry` is 1 plus a position in `values`, or 0
// if the bucket is free. `inverse` holds each key's first bucket until the key has been looked up.
template <typename Entry>
absl::StatusOr<UniqueKeys> UniqueWith(std::span<const int64_t> keys, size_t buckets) {
  constexpr size_t kAhead = sizeof(Entry) > 2 ? 32 : 16;
  constexpr size_t kKeysPerCheck = 1 << 18;
  const size_t size = keys.size();
  UniqueKeys unique{Buffer<int64_t>(size), {}, Buffer<uint32_t>(size)};
  int64_t* const values = unique.values.data();
  uint32_t* const inverse = unique.inverse.data();

  std::vector<Entry> table(buckets);
  const BucketHash hash;
  for (size_t i = 0; i < size; ++i) inverse[i] = hash(keys[i], buckets);

  // In real traffic it is unpredictable whether a key is new, so only a collision takes a branch.
  // Each key is first appended to `values`. A free bucket is read as pointing to that position, so
  // a new key matches itself.
  uint32_t found = 0;
  for (size_t i = 0; i < size; ++i) {
    if (i + kAhead < size) __builtin_prefetch(&table[inverse[i + kAhead]]);
    if constexpr (sizeof(Entry) > 2) {
      if (i % kKeysPerCheck == 0) RETURN_IF_ERROR(WorkScope::Check());
      // With this many keys, `values` does not fit in the cache either.
      if (i + kAhead < size) __builtin_prefetch(values + table[inverse[i + kAhead / 2]]);
    }
    const int64_t key = keys[i];
    values[found] = key;
    for (size_t bucket = inverse[i];; bucket = bucket + 1 < buckets ? bucket + 1 : 0) {
      const uint32_t is_new = table[bucket] == 0;
      const uint32_t entry = table[bucket] | ((found + 1) & -is_new);
      if (values[entry - 1] == key) [[likely]] {
        table[bucket] = static_cast<Entry>(entry);
        inverse[i] = entry - 1;
        found += is_new;
        break;
      }
    }
  }
  unique.values.resize(found);
  unique.counts.resize(found);
  std::ranges::fill(unique.counts, 0);
  for (const uint32_t position : unique.inverse) ++unique.counts[position];
  return unique;
}

}  // namespace

UniqueKeys Unique(std::span<const int64_t> keys) {
  const WorkScope::Uninterruptible uninterruptible;
  return *TryUnique(keys);
}

absl::StatusOr<UniqueKeys> TryUnique(std::span<const int64_t> keys) {
  // A collision costs a mispredicted branch, so the table is sparse while it fits in cache.
  if (keys.size() <= UINT16_MAX) return UniqueWith<uint16_t>(keys, 8 * keys.size());
  return UniqueWith<uint32_t>(keys, std::min<size_t>(3 * keys.size(), UINT32_MAX));
}

}  // namespace sparseops
