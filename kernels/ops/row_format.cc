#include "kernels/ops/row_format.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "kernels/base/hash.h"
#include "kernels/ops/attributes.h"
#include "kernels/rules/aligned_layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/row_format.cc"

#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseops::HWY_NAMESPACE {
namespace {

// Maps the bits of a float to an integer with the same order, and is its own inverse. The compiler
// can vectorise a minimum of integers, unlike one of floats, and NaNs end up beyond the infinities.
HWY_INLINE int32_t Ordered(int32_t bits) { return bits ^ ((bits >> 31) & INT32_MAX); }

template <typename T>
HWY_INLINE bool EncodeHalves(std::span<const float> row, uint8_t* HWY_RESTRICT out) {
  int32_t largest = 0;
  for (const float x : row) {
    const int32_t magnitude = CopyBits<int32_t>(x) & INT32_MAX;
    largest = std::max(largest, magnitude & -int32_t{magnitude < CopyBits<int32_t>(INFINITY)});
  }
  if (std::isinf(static_cast<float>(T(CopyBits<float>(largest))))) return false;
  for (size_t i = 0; i < row.size(); ++i) {
    const uint16_t bits = T(row[i]).bits;
    std::memcpy(out + i * sizeof(bits), &bits, sizeof(bits));
  }
  return true;
}

template <typename T>
HWY_INLINE void DecodeHalves(const uint8_t* HWY_RESTRICT row, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) {
    T half;
    std::memcpy(&half.bits, row + i * sizeof(half), sizeof(half));
    out[i] = static_cast<float>(half);
  }
}

template <int kBits>
HWY_INLINE bool EncodeCodes(std::span<const float> row, uint8_t* HWY_RESTRICT out) {
  const int64_t dim = std::ssize(row);
  const QuantizedLayout layout = AlignedLayout(kBits, dim);
  int32_t low = INT32_MAX;
  int32_t high = INT32_MIN;
  for (const float x : row) {
    low = std::min(low, Ordered(CopyBits<int32_t>(x)));
    high = std::max(high, Ordered(CopyBits<int32_t>(x)));
  }
  const RowEncoding encoding =
      layout.Fit(CopyBits<float>(Ordered(low)), CopyBits<float>(Ordered(high)));
  if (!encoding.fits()) return false;

  const auto code = [&](int64_t column) HWY_ATTR {
    return static_cast<int32_t>(scalar::Encode(row[column], encoding));
  };
  int64_t byte = 0;
  for (; byte < dim / layout.codes_per_byte(); ++byte) {
    out[byte] = kBits == 8 ? code(byte) : code(2 * byte) | code(2 * byte + 1) << 4;
  }
  if (kBits == 4 && dim % 2 != 0) out[byte++] = code(dim - 1);
  std::fill(out + byte, out + layout.code_bytes(), 0);
  layout.WriteScale(out, encoding.stored);
  return true;
}

template <int kBits>
HWY_INLINE void DecodeCodes(const uint8_t* HWY_RESTRICT row, std::span<float> out) {
  const QuantizedLayout layout = AlignedLayout(kBits, std::ssize(out));
  const RowScale scale = layout.ReadScale(row);
  const int64_t group = layout.codes_per_byte();
  int64_t byte = 0;
  for (; byte < std::ssize(out) / group; ++byte) {
    for (int64_t i = 0; i < group; ++i) {
      out[byte * group + i] = scalar::Decode(layout.ReadCode(row + byte, i), scale);
    }
  }
  if (out.size() % group != 0) out.back() = scalar::Decode(layout.ReadCode(row + byte, 0), scale);
}

bool TryEncode(RowFormat format, std::span<const float> row, uint8_t* out) {
  if (format == RowFormat::kFloat16) return EncodeHalves<Float16>(row, out);
  if (format == RowFormat::kBFloat16) return EncodeHalves<BFloat16>(row, out);
  if (format == RowFormat::kInt8) return EncodeCodes<8>(row, out);
  if (format == RowFormat::kInt4) return EncodeCodes<4>(row, out);
  std::copy_n(reinterpret_cast<const uint8_t*>(row.data()), row.size_bytes(), out);
  return true;
}

void Decode(RowFormat format, const uint8_t* row, std::span<float> out) {
  if (format == RowFormat::kFloat16) return DecodeHalves<Float16>(row, out);
  if (format == RowFormat::kBFloat16) return DecodeHalves<BFloat16>(row, out);
  if (format == RowFormat::kInt8) return DecodeCodes<8>(row, out);
  if (format == RowFormat::kInt4) return DecodeCodes<4>(row, out);
  std::copy_n(row, out.size_bytes(), reinterpret_cast<uint8_t*>(out.data()));
}

}  // namespace
}  // namespace sparseops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseops {
namespace {

HWY_EXPORT(TryEncode);
HWY_EXPORT(Decode);

struct FormatDef {
  std::string_view name;
  DType dtype;
  int code_bits;
};

// The entries are in the order of RowFormat.
constexpr std::array<FormatDef, 5> kFormats = {{{"float32", DType::kFloat32, 0},
                                                {"float16", DType::kFloat16, 0},
                                                {"bfloat16", DType::kBFloat16, 0},
                                                {"int8", DType::kFloat32, 8},
                                                {"int4", DType::kFloat32, 4}}};

const FormatDef& DefOf(RowFormat format) { return kFormats[static_cast<size_t>(format)]; }

// Returns the reason why TryEncode refused the row.
absl::Status EncodingError(RowFormat format, std::span<const float> row) {
  const bool quantized = DefOf(format).code_bits != 0;
  for (size_t column = 0; column < row.size(); ++column) {
    const float x = row[column];
    if (quantized && !std::isfinite(x)) {
      return Invalid("column ", column, " is ", x, ", but ", format, " rows must be finite");
    }
    uint8_t half[2];
    if (!quantized && !HWY_DYNAMIC_DISPATCH(TryEncode)(format, {&x, 1}, half)) {
      return Invalid("column ", column, " is ", x, ", which is beyond the range of ", format);
    }
  }
  const auto [low, high] = std::ranges::minmax(row);
  return Invalid("the values span [", low, ", ", high, "], which does not fit the ",
                 format == RowFormat::kInt8 ? DType::kFloat32 : DType::kFloat16,
                 " scale and bias of an ", format, " row");
}

}  // namespace

std::string ToString(RowFormat format) { return std::string(DefOf(format).name); }

absl::StatusOr<RowFormat> ParseRowFormat(std::string_view name) {
  const auto found = std::ranges::find(kFormats, name, &FormatDef::name);
  if (found != kFormats.end()) return static_cast<RowFormat>(found - kFormats.begin());
  return Invalid("there is no row type ", Quoted(name), "; there are: ", ListNames(kFormats));
}

int64_t RowBytes(RowFormat format, int64_t dim) {
  const FormatDef& def = DefOf(format);
  return def.code_bits != 0 ? AlignedLayout(def.code_bits, dim).row_bytes()
                            : dim * SizeOf(def.dtype);
}

absl::Status EncodeRow(RowFormat format, std::span<const float> row, std::byte* out) {
  const bool fits = HWY_DYNAMIC_DISPATCH(TryEncode)(format, row, reinterpret_cast<uint8_t*>(out));
  return fits ? absl::OkStatus() : EncodingError(format, row);
}

void DecodeRow(RowFormat format, const std::byte* row, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(Decode)(format, reinterpret_cast<const uint8_t*>(row), out);
}

void SetRowFormat(PoolJob& job, RowFormat format) {
  job.dtype = DefOf(format).dtype;
  job.code_bits = DefOf(format).code_bits;
}

void SetRowFormat(StepJob& job, RowFormat format, std::span<const int64_t> keys, uint64_t seed,
                  int64_t step) {
  job.dtype = DType::kFloat32;
  job.narrow.reset();
  if (const DType dtype = DefOf(format).dtype; dtype != job.dtype) {
    job.narrow = {dtype, keys.data(), Mix(Mix(seed) + step)};
  }
}

}  // namespace sparseops
#endif
