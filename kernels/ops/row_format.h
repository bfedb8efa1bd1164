// How a table stores a row. Exported files hold these bytes, so the layouts must never change.
// All numbers are little-endian.
//
//   float32, float16, bfloat16   The values, without padding.
//   int8   A byte a code, zeros up to a multiple of 4 bytes, then scale and bias as float32.
//   int4   Two codes a byte, the first in the low half, zeros up to a multiple of 4 bytes, then
//          scale and bias as float16.
//
// A code stands for scale * code + bias, rounded once. Where no padding is needed, a quantized row
// has the bytes of PyTorch's embedding_bag_byte_prepack or embedding_bag_4bit_prepack.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "kernels/backend/jobs.h"
#include "kernels/base/status.h"

namespace sparseops {

enum class RowFormat : uint8_t { kFloat32, kFloat16, kBFloat16, kInt8, kInt4 };

// "float32", "float16", "bfloat16", "int8" or "int4".
std::string ToString(RowFormat format);
absl::StatusOr<RowFormat> ParseRowFormat(std::string_view name);

int64_t RowBytes(RowFormat format, int64_t dim);

// These two run on the host, and take stored rows at any address.

// Rounds to nearest and writes all RowBytes of `out`. Refuses a finite value that the format cannot
// hold, and in a quantized row also NaN and infinity; `out` is then left as it was.
absl::Status EncodeRow(RowFormat format, std::span<const float> row, std::byte* out);
// Gives the bits that pooling gives for a bag of this one row.
void DecodeRow(RowFormat format, const std::byte* row, std::span<float> out);

// Kernels need 16-bit rows aligned to 2 bytes, and all others to 4.

// The output stays float32.
void SetRowFormat(PoolJob& job, RowFormat format);
// For the float formats. Gradients and slots stay float32. `keys` has one entry for each row of the
// job, and is borrowed. A 16-bit weight is rounded up or down at random, without bias, as decided
// by (seed, key, step, column); a finite one beyond the format's range stops at its end.
void SetRowFormat(StepJob& job, RowFormat format, std::span<const int64_t> keys, uint64_t seed,
                  int64_t step);

}  // namespace sparseops
