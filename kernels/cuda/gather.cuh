// The inner loop of both the lookup and the backward pass.
#pragma once

#include "kernels/cuda/device_rows.h"
#include "kernels/cuda/piece.cuh"
#include "kernels/rules/pooling.h"

namespace sparseops::cuda {

// Reduces, in order, the N elements at byte `offset` of rows [begin, end), of which there is at
// least one. `weights` may be null. Several rows are requested before the first is used, because
// bandwidth comes from the number of loads in flight.
template <typename Rule, typename T, int N>
__device__ __forceinline__ Piece<Widened<T>, N> Gather(DeviceRows rows, const Widened<T>* weights,
                                                       int64_t begin, int64_t end, int64_t offset) {
  constexpr int kInFlight = 4;
  const Strided layout = rows.layout.Shifted(offset);
  Piece<Widened<T>, N> total = {};
  for (int64_t first = begin; first < end; first += kInFlight) {
    // Past the end, the last row is loaded again from the cache. That keeps the loads free of
    // branches.
    const int last = end - first < kInFlight ? static_cast<int>(end - first) - 1 : kInFlight - 1;
    int64_t ids[kInFlight];
    Widened<T> scales[kInFlight];
    Piece<T, N> loaded[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int64_t position = first + (k < last ? k : last);
      ids[k] = rows.Id(position);
      scales[k] = weights != nullptr ? weights[position] : 1;
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) loaded[k] = Load<T, N>(layout.Address(ids[k]));
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const Widened<T> x = ToWidened(loaded[k].at[i]) * scales[k];
        const Widened<T> next = k == 0 && first == begin ? x : Rule::Combine(total.at[i], x);
        total.at[i] = k <= last ? next : total.at[i];
      }
    }
  }
  return total;
}

}  // namespace sparseops::cuda
