#include "kernels/core/magnitude.h"

#include <algorithm>
#include <cmath>

#include "sparseops/dtype.h"

namespace sparseops {

float BoundMagnitude(std::span<const float> values) {
  // Only the upper 16 bits of each float are compared, because the maximum of 16-bit integers is
  // one instruction on every CPU. The maxima of the lower halves are computed too, and ignored.
  using Halves = int16_t __attribute__((vector_size(16)));
  constexpr size_t kFloats = sizeof(Halves) / sizeof(float);
  Halves largest = {};
  size_t i = 0;
#pragma GCC unroll 4
  for (const size_t end = values.size() / kFloats * kFloats; i < end; i += kFloats) {
    Halves halves;
    std::memcpy(&halves, &values[i], sizeof(halves));
    halves &= INT16_MAX;
    largest = largest > halves ? largest : halves;
  }
  int32_t upper = std::max({largest[1], largest[3], largest[5], largest[7]});
  for (const float value : values.subspan(i)) {
    upper = std::max(upper, CopyBits<int32_t>(value) >> 16 & INT16_MAX);
  }
  return upper < 0x7f80 ? CopyBits<float>(upper << 16 | 0xffff) : INFINITY;
}

}  // namespace sparseops
