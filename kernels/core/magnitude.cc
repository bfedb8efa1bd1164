#include "kernels/core/magnitude.h"

#include <algorithm>
#include <cmath>

#include "sparseops/dtype.h"

namespace sparseops {

float BoundMagnitude(std::span<const float> values) {
  // Only the upper 16 bits of each float are compared, because the maximum of 16-bit integers is
  // one instruction on every CPU. The maxima of the lower halves are computed too, and ignored.
  using Halves = int16_t __attribute__((vector_size(16)));
  const auto max = [](Halves a, Halves b) { return a > b ? a : b; };
  const auto load = [&](size_t first) {
    Halves halves;
    std::memcpy(&halves, &values[first], sizeof(halves));
    return halves & INT16_MAX;
  };
  Halves largest = {};
  size_t i = 0;
  // Four vectors are combined first, so that fewer maxima have to wait for the one before.
  for (; i + 16 <= values.size(); i += 16) {
    largest = max(largest, max(max(load(i), load(i + 4)), max(load(i + 8), load(i + 12))));
  }
  int32_t upper = std::max({largest[1], largest[3], largest[5], largest[7]});
  for (const float value : values.subspan(i)) {
    upper = std::max(upper, CopyBits<int32_t>(value) >> 16 & INT16_MAX);
  }
  return upper < 0x7f80 ? CopyBits<float>(upper << 16 | 0xffff) : INFINITY;
}

}  // namespace sparseops
