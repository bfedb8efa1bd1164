#include "kernels/core/sort.h"

#include <algorithm>
#include <bit>

#include "kernels/base/work_scope.h"

namespace sparseops {

absl::StatusOr<Buffer<KeyPosition>> SortKeys(std::span<const int64_t> keys, int64_t bound) {
  const int64_t count = std::ssize(keys);
  Buffer<KeyPosition> sorted(count);
  for (int64_t i = 0; i < count; ++i) sorted[i] = {keys[i], i};
  if (count < 2 || bound < 2) return sorted;

  // This is a radix sort from the lowest digit up. Digits are narrow enough that their buckets fit
  // in the cache and do not far outnumber the keys.
  const int key_bits = std::bit_width(static_cast<uint64_t>(bound - 1));
  const int widest = std::clamp<int>(std::bit_width(keys.size()), 4, 11);
  const int passes = (key_bits + widest - 1) / widest;
  const int digit_bits = (key_bits + passes - 1) / passes;
  const int64_t buckets = int64_t{1} << digit_bits;
  Buffer<KeyPosition> scratch(count);
  for (int shift = 0; shift < key_bits; shift += digit_bits) {
    RETURN_IF_ERROR(WorkScope::Check());
    const KeyPosition* from = sorted.data();
    KeyPosition* to = scratch.data();
    CountingSort(
        count, buckets, [=](int64_t i) { return (from[i].key >> shift) & (buckets - 1); },
        [=](int64_t i, int64_t position) { to[position] = from[i]; });
    sorted.swap(scratch);
  }
  return sorted;
}

}  // namespace sparseops
