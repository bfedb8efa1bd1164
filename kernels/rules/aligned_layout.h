#pragma once

#include "kernels/rules/quantize.h"

namespace sparseops {

// Returns the layout in which a table stores a quantized row of any dim. The codes are padded with
// zeros to whole 4-byte words, so the scale and the bias are aligned whenever the row is.
SPARSEOPS_HD QuantizedLayout AlignedLayout(int bits, int64_t dim) {
  const int64_t codes_per_word = bits == 8 ? 4 : 8;
  return {bits, (dim + codes_per_word - 1) & -codes_per_word};
}

}  // namespace sparseops
