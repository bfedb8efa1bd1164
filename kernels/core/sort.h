// Stable sorts of integers in a known range, in linear time.
#pragma once

#include <cstdint>
#include <numeric>
#include <span>

#include "kernels/base/buffer.h"
#include "kernels/base/status.h"

namespace sparseops {

// Sorts `count` items by `bucket_of(i)`, which must be in [0, buckets), and calls `place(i,
// position)` to put each item in its sorted position. Returns the start of each bucket, followed by
// `count`.
template <typename BucketOf, typename Place>
Buffer<int64_t> CountingSort(int64_t count, int64_t buckets, BucketOf bucket_of, Place place) {
  Buffer<int64_t> starts(buckets + 1, 0);
  // Once a bucket is full, its next position equals the start of the bucket after it.
  int64_t* const next = starts.data() + 1;
  for (int64_t i = 0; i < count; ++i) ++next[bucket_of(i)];
  std::exclusive_scan(next, next + buckets, next, int64_t{0});
  for (int64_t i = 0; i < count; ++i) place(i, next[bucket_of(i)]++);
  return starts;
}

struct KeyPosition {
  int64_t key;
  int64_t position;
};

// Sorts keys that are in [0, bound), and pairs each with its original position. It fails only if
// the call is interrupted.
absl::StatusOr<Buffer<KeyPosition>> SortKeys(std::span<const int64_t> keys, int64_t bound);

}  // namespace sparseops
