// A team is a group of 1 to 32 adjacent lanes of one warp that reduce a short list together.
#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/rules/reduce.h"

namespace sparseops::cuda {

// Returns the size of the team for a list: a power of two that leaves each lane a few values.
SPARSEOPS_HD int TeamSize(int64_t length) {
  int size = 1;
  while (size < kWarpThreads && size * 4 < length) size *= 2;
  return size;
}

// One thread's view of its team, in a grid where all teams have the same size. Shuffles need every
// lane, so the lanes of a team must all return from a kernel at the same point.
struct Team {
  int size;
  int lane;       // this thread's position in the team
  int64_t index;  // the team's position in the grid

  static __device__ __forceinline__ Team OfSize(int size) {
    return {size, static_cast<int>(threadIdx.x) % size, ThreadIndex() / size};
  }

  // Returns how many values of a list belong to this lane. They are those at lane, lane + size and
  // so on.
  __device__ __forceinline__ int64_t Share(int64_t length) const {
    return (length - lane + size - 1) / size;
  }

  // Combines the values of all the lanes, and returns the result to each of them.
  template <typename Rule, typename T>
  __device__ __forceinline__ T Combine(T own) const {
    const unsigned mask = (~0u >> (kWarpThreads - size)) << (threadIdx.x % kWarpThreads - lane);
    for (int distance = size / 2; distance > 0; distance /= 2) {
      const auto other = static_cast<T>(__shfl_xor_sync(mask, +own, distance, size));
      // Both lanes pass the operands in the same order, so they agree even on the sign of a zero.
      own = (lane & distance) == 0 ? Rule::Apply(own, other) : Rule::Apply(other, own);
    }
    return own;
  }
};

// One lane's share of a list, in the form that rules/reduce-inl.h reduces.
template <typename T>
struct TeamValues : StridedValues<T> {
  Team team;

  template <typename Rule>
  __device__ __forceinline__ T Across(T total) const {
    return team.Combine<Rule>(total);
  }
};

// Reduces a strided list, and returns the result to every lane of the team.
template <ReduceRule kRule, typename T>
__device__ __forceinline__ T TeamReduce(Team team, const T* first, int64_t length, int64_t stride) {
  return scalar::Reduced<kRule>(TeamValues<T>{
      {kNeutral<kRule, T>, team.Share(length), first + team.lane * stride, team.size * stride},
      team});
}

}  // namespace sparseops::cuda
