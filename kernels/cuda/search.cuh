#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace sparseops::cuda {

// Returns how many of the indices in [0, count) satisfy `holds`, by binary search. Those that do
// must all come first.
template <typename Predicate>
__device__ __forceinline__ int64_t CountWhile(int64_t count, Predicate holds) {
  int64_t low = 0;
  for (int64_t high = count; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (holds(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace sparseops::cuda
