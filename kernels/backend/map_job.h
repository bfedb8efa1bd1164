// The arguments of the Map kernel, which runs every element-wise op and cast.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/core/broadcast.h"

namespace sparseops {

// The operands are converted to `dtype`, the rule is applied to them, and its result is converted
// to the dtype of `out`. The job owns none of its arrays, which are all on the stream's device.
struct MapJob {
  struct Array {
    void* data = nullptr;
    DType dtype = DType::kFloat32;
  };

  int rule;     // kMapRule<Rule>, from kernels/rules/map.h
  DType dtype;  // a dtype that the rule supports, but never a 16-bit float
  Broadcast broadcast;
  std::array<Array, kMaxOperands> operands;
  Array out;  // must not overlap an operand
  // The value of any operand whose `data` is null, as a `dtype` in the first bytes.
  uint64_t constant = 0;
};

}  // namespace sparseops
