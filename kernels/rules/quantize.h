// PyTorch's row-wise quantization: x is about scale * code + bias.
#pragma once

#include <cstring>

#include "kernels/rules/convert.h"
#include "kernels/rules/math.h"

namespace sparseops {

struct RowScale {
  float scale;
  float bias;
};

// How the values of one row become codes.
struct RowEncoding {
  RowScale stored;
  float inverse;  // 1 / scale
  float top;      // the highest code

  // False if the row has a NaN or an infinity, or its range overflows the scale or the bias.
  SPARSEOPS_HD bool fits() const { return !scalar::IsNaN(stored.scale * 0 + stored.bias * 0); }
};

// A packed row is its codes, then the scale, then the bias. With 8 bits those two are float32.
// With 4 bits they are float16, and the first of two codes is the low half of their byte.
// A row need not be aligned.
struct QuantizedLayout {
  int bits;     // 8 or 4
  int64_t dim;  // even for 4 bits

  SPARSEOPS_HD int64_t codes_per_byte() const { return bits == 8 ? 1 : 2; }
  SPARSEOPS_HD int64_t code_bytes() const { return bits == 8 ? dim : dim / 2; }
  SPARSEOPS_HD int64_t row_bytes() const { return code_bytes() + (bits == 8 ? 8 : 4); }

  // Returns the encoding for a row whose values span [low, high].
  SPARSEOPS_HD RowEncoding Fit(float low, float high) const {
    if (dim == 0) low = high = 0;
    if (bits == 8) return {{(high - low) / 255, low}, 255 / (high - low + 1e-8f), 255};
    const auto bias = static_cast<float>(Float16(low));
    auto scale = static_cast<float>(Float16((high - bias) / 15));
    if (scale == 0) scale = 1;
    return {{scale, bias}, 1 / scale, 15};
  }

  SPARSEOPS_HD void WriteScale(uint8_t* row, RowScale scale) const {
    if (bits == 8) {
      memcpy(row + code_bytes(), &scale, sizeof(scale));
    } else {
      const Float16 halves[] = {Float16(scale.scale), Float16(scale.bias)};
      memcpy(row + code_bytes(), halves, sizeof(halves));
    }
  }

  SPARSEOPS_HD RowScale ReadScale(const uint8_t* row) const {
    if (bits == 8) {
      RowScale scale;
      memcpy(&scale, row + code_bytes(), sizeof(scale));
      return scale;
    }
    Float16 halves[2];
    memcpy(halves, row + code_bytes(), sizeof(halves));
    return {static_cast<float>(halves[0]), static_cast<float>(halves[1])};
  }

  SPARSEOPS_HD float ReadCode(const uint8_t* row, int64_t column) const {
    return bits == 8 ? row[column] : (row[column / 2] >> (column % 2 * 4)) & 15;
  }
};

namespace scalar {
#include "kernels/rules/quantize-inl.h"

// Encodes the one or two values of the row `x` that belong in its byte number `byte`.
SPARSEOPS_HD uint8_t CodeByte(QuantizedLayout layout, RowEncoding encoding, const float* x,
                              int64_t byte) {
  if (layout.bits == 8) return Convert<uint8_t>(Encode(x[byte], encoding));
  return Convert<uint8_t>(Encode(x[2 * byte], encoding) + 16 * Encode(x[2 * byte + 1], encoding));
}
}  // namespace scalar

}  // namespace sparseops
