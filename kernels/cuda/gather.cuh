// The inner loop that the Pool and Step kernels share: one thread reduces a few columns over a list
// of rows.
#pragma once

#include "kernels/cuda/device_rows.h"
#include "kernels/cuda/piece.cuh"
#include "kernels/rules/pooling.h"

namespace sparseops::cuda {

// A reader gets kCount columns of a row in two steps, so that loads can be issued early: Fetch only
// loads, and Value only converts. This reader gets the N unquantized elements at byte `offset`.
template <typename T, int N>
struct PlainReader {
  using Number = Widened<T>;
  using Fetched = Piece<T, N>;
  static constexpr int kCount = N;

  int64_t offset;

  __device__ __forceinline__ Fetched Fetch(int64_t row) const { return Load<T, N>(row + offset); }
  static __device__ __forceinline__ Number Value(const Fetched& fetched, int i) {
    return ToWidened(fetched.at[i]);
  }
};

// Reduces the reader's columns over the rows [begin, end), in order. There must be at least one
// row, and `weights` may be null. Several rows are fetched before the first is used, because a
// GPU's bandwidth depends on the number of loads in flight.
template <typename Rule, typename Reader, typename Number = typename Reader::Number,
          int N = Reader::kCount>
__device__ __forceinline__ Piece<Number, N> Gather(Reader reader, DeviceRows rows,
                                                   const Number* weights, int64_t begin,
                                                   int64_t end) {
  constexpr int kInFlight = 4;
  Piece<Number, N> total = {};
  for (int64_t first = begin; first < end; first += kInFlight) {
    // Past the end, the last row is loaded again from the cache. That keeps the loads free of
    // branches.
    const int last = end - first < kInFlight ? static_cast<int>(end - first) - 1 : kInFlight - 1;
    int64_t ids[kInFlight];
    Number scales[kInFlight];
    typename Reader::Fetched loaded[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int64_t position = first + (k < last ? k : last);
      ids[k] = rows.Id(position);
      scales[k] = weights != nullptr ? weights[position] : 1;
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) loaded[k] = reader.Fetch(rows.layout.Address(ids[k]));
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const Number x = Reader::Value(loaded[k], i) * scales[k];
        const Number next = k == 0 && first == begin ? x : Rule::Combine(total.at[i], x);
        total.at[i] = k <= last ? next : total.at[i];
      }
    }
  }
  return total;
}

}  // namespace sparseops::cuda
