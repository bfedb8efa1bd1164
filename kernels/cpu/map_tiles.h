// The inner loops of the Map kernel.
#pragma once

#include <cstdint>

#include "kernels/core/dtype.h"

namespace sparseops::cpu {

// Computes `count` consecutive elements from as many of each operand. `stream` allows it to write
// past the caches: `out` and `count` are then multiples of kStreamAlignment.
using TileFunction = void (*)(const void* const* operands, void* out, int64_t count, bool stream);

inline constexpr int64_t kStreamAlignment = 64;

// Makes this thread's streamed writes visible to others.
void FinishStreaming();

struct Tile {
  TileFunction function = nullptr;
  int arity = 0;
  bool writes_bool = false;  // otherwise the dtype that it reads
};

// Plain loops: for every dtype that the rule takes, 16-bit floats aside, and every conversion.
Tile ScalarRule(int rule, DType dtype);
TileFunction ScalarConversion(DType from, DType to);

// Null where there is no faster loop than the plain one, or the machine cannot run it.
TileFunction VectorRule(int rule, DType dtype);
TileFunction VectorConversion(DType from, DType to);

}  // namespace sparseops::cpu
