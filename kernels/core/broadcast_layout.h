// The part of a Broadcast that kernels read. CUDA includes it, so it must not include Abseil.
#pragma once

#include <cstdint>

namespace sparseops {

inline constexpr int kMaxOperands = 3;

// Maps each element of a result to the elements of its operands. Dims of 1 are dropped, and
// adjacent dims that broadcast in the same way are merged, so operands of equal shape have rank 1.
// Axis 0 is the innermost, and an operand's stride along it is 1 or 0.
struct BroadcastLayout {
  static constexpr int kMaxAxes = 8;

  int64_t size = 1;  // the number of elements in the result
  int rank = 0;      // at least 1
  int64_t dims[kMaxAxes] = {};
  int64_t strides[kMaxOperands][kMaxAxes] = {};  // in elements; 0 where the operand is repeated
  int64_t sizes[kMaxOperands] = {1, 1, 1};       // an operand as large as the result is contiguous
};

}  // namespace sparseops
