// The inner loops of the CPU's Map kernel. Each computes a tile, which is a short run of the
// result.
#pragma once

#include <cstdint>

#include "kernels/core/dtype.h"

namespace sparseops::cpu {

// Computes `count` consecutive elements of the result from `count` elements of each operand. If
// `stream` is set it may use streaming stores, and the address `out` and `count` are multiples of
// kStreamAlignment.
using TileFunction = void (*)(const void* const* operands, void* out, int64_t count, bool stream);

inline constexpr int64_t kStreamAlignment = 64;

// Makes this thread's streamed writes visible to others.
void FinishStreaming();

struct Tile {
  TileFunction function = nullptr;
  int arity = 0;
  bool writes_bool = false;  // if false, it writes the dtype that it reads
};

// These return plain loops. There is one for every conversion, and for every dtype that a rule
// supports except the 16-bit floats.
Tile ScalarRule(int rule, DType dtype);
TileFunction ScalarConversion(DType from, DType to);

// These return SIMD loops, or null if there is none that this machine can run.
TileFunction VectorRule(int rule, DType dtype);
TileFunction VectorConversion(DType from, DType to);

}  // namespace sparseops::cpu
