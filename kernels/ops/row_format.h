// How a table stores a row. Exported files hold these bytes, so the layouts must never change.
// All numbers are little-endian.
//
//   float32, float16, bfloat16   The values, without padding.
//   int8   One byte for each code, zeros up to a multiple of 4 bytes, and then the scale and the
//          bias as float32.
//   int4   Two codes in each byte, the first in the low half, zeros up to a multiple of 4 bytes,
//          and then the scale and the bias as float16.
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

// EncodeRow and DecodeRow run on the host, and the stored row need not be aligned.
//
// EncodeRow rounds to nearest, and writes all RowBytes bytes of `out`. It refuses a finite value
// that the format cannot hold, and for a quantized format also NaN and infinity. `out` is then left
// unchanged.
absl::Status EncodeRow(RowFormat format, std::span<const float> row, std::byte* out);
// Produces the same bits as pooling a bag that holds only this row.
void DecodeRow(RowFormat format, const std::byte* row, std::span<float> out);

// Makes a job read rows of this format. Its output stays float32. Kernels need 16-bit rows to be
// aligned to 2 bytes, and all others to 4.
void SetRowFormat(PoolJob& job, RowFormat format);
// Makes a job step rows of this format, which must be a float format. Gradients and slots stay
// float32. `keys` holds the key of each row of the job, and must outlive it.
//
// A 16-bit weight is rounded up or down without bias, by random bits that depend on (seed, key,
// step, column). A finite weight beyond the format's range is clamped.
void SetRowFormat(StepJob& job, RowFormat format, std::span<const int64_t> keys, uint64_t seed,
                  int64_t step);

}  // namespace sparseops
