#pragma once

#include <array>
#include <cstdint>

#include "kernels/core/broadcast.h"

namespace sparseops {

// An element-wise op. The operands are converted to `dtype`, the rule is applied, and its result
// is converted to the dtype of `out`. All the arrays are on the stream's device.
struct MapJob {
  struct Array {
    void* data = nullptr;
    DType dtype = DType::kFloat32;
  };

  int rule;     // a kMapRule
  DType dtype;  // one that the rule takes, and never a 16-bit float
  Broadcast broadcast;
  std::array<Array, kMaxOperands> operands;
  Array out;              // apart from the operands
  uint64_t constant = 0;  // starts with a `dtype` value, which stands for an operand without data
};

}  // namespace sparseops
