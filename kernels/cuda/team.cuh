// Neighbouring threads of a warp that reduce one short list together.
#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/rules/reduce.h"

namespace sparseops::cuda {

// A power of two that leaves each thread a few values of a list.
SPARSEOPS_HD int TeamSize(int64_t length) {
  int size = 1;
  while (size < kWarpThreads && size * 4 < length) size *= 2;
  return size;
}

// A thread's place among teams of one size. A team leaves a kernel all together or not at all.
struct Team {
  int size;
  int lane;
  int64_t index;

  static __device__ __forceinline__ Team OfSize(int size) {
    return {size, static_cast<int>(threadIdx.x) % size, ThreadIndex() / size};
  }

  // How many of a list's values are this thread's: those at lane, lane + size and so on.
  __device__ __forceinline__ int64_t Share(int64_t length) const {
    return (length - lane + size - 1) / size;
  }

  template <typename Rule, typename T>
  __device__ __forceinline__ T Combine(T own) const {
    const unsigned mask = (~0u >> (kWarpThreads - size)) << (threadIdx.x % kWarpThreads - lane);
    for (int distance = size / 2; distance > 0; distance /= 2) {
      const auto other = static_cast<T>(__shfl_xor_sync(mask, +own, distance, size));
      // Both threads combine in the same order, so both get the same one of two zeros.
      own = (lane & distance) == 0 ? Rule::Apply(own, other) : Rule::Apply(other, own);
    }
    return own;
  }
};

// A thread's share of a list, for rules/reduce-inl.h.
template <typename T>
struct TeamValues : StridedValues<T> {
  Team team;

  template <typename Rule>
  __device__ __forceinline__ T Across(T total) const {
    return team.Combine<Rule>(total);
  }
};

// Every thread of the team gets the result.
template <ReduceRule kRule, typename T>
__device__ __forceinline__ T TeamReduce(Team team, const T* first, int64_t length, int64_t stride) {
  return scalar::Reduced<kRule>(TeamValues<T>{
      {kNeutral<kRule, T>, team.Share(length), first + team.lane * stride, team.size * stride},
      team});
}

}  // namespace sparseops::cuda
