// The CPU's Quantize and Dequantize kernels. With AVX2 or AVX-512, vectors handle as much of a row
// as they can, and plain code handles the rest.
#include <array>

#include "kernels/cpu/kernels.h"
#include "kernels/rules/reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quantize.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseops::cpu::HWY_NAMESPACE {
namespace {

struct Range {
  float low;
  float high;
};

#if HWY_TARGET <= HWY_AVX2
#include "kernels/cpu/fold-inl.h"
// These includes depend on the one above, so they must not be sorted with it.
#include "kernels/cpu/decode-inl.h"
#include "kernels/rules/quantize-inl.h"

// These two rules use the processor's own minimum and maximum, which may drop a NaN.
struct LowerRule {
  static HWY_INLINE Floats Apply(Floats a, Floats b) { return hn::Min(a, b); }
};
struct HigherRule {
  static HWY_INLINE Floats Apply(Floats a, Floats b) { return hn::Max(a, b); }
};

// Returns the least and the greatest value of a row, or NaNs if any value is not finite.
HWY_INLINE Range RangeOf(const float* x, int64_t dim) {
  const RunValues values = RunValues::Of(x, dim, dim > 0 ? x[0] : 0);
  Floats low = values.seed;
  Floats high = low;
  const Floats zero = hn::Zero(kFloats);
  Floats nan_if_not_finite = low * zero;
  const float* const end = x + values.count * kLanes<Floats>;
  for (const float* next = x; next < end; next += 2 * kLanes<Floats>) {
    const Floats a = LoadAs<Floats>(next);
    const Floats b = LoadAs<Floats>(std::min(next + kLanes<Floats>, end - kLanes<Floats>));
    low = hn::Min(low, hn::Min(a, b));
    high = hn::Max(high, hn::Max(a, b));
    nan_if_not_finite = hn::MulAdd(hn::MulAdd(a, zero, b), zero, nan_if_not_finite);
  }
  if (HWY_UNLIKELY(!hn::AllFalse(kFloats, IsNaN(nan_if_not_finite)))) return {NAN, NAN};
  return {hn::GetLane(values.Across<LowerRule>(low)), hn::GetLane(values.Across<HigherRule>(high))};
}

// Adding 2^23 rounds a code, ties to even, and leaves it in the low bits.
HWY_INLINE auto Rounded(Floats codes) {
  return hn::BitCast(hn::ScalableTag<uint32_t>(), codes + Splat<Floats>(0x1p23f));
}

template <int kBits>
HWY_INLINE void StoreCodes(uint8_t* row, int64_t column, Floats codes) {
  if constexpr (kBits == 8) {
    const hn::Rebind<uint8_t, hn::ScalableTag<uint32_t>> bytes;
    hn::StoreU(hn::TruncateTo(bytes, Rounded(codes)), bytes, row + column);
  } else {
    constexpr hn::ScalableTag<uint64_t> kCodePairs;
    const hn::Rebind<uint8_t, decltype(kCodePairs)> bytes;
    const auto pairs = hn::BitCast(kCodePairs, Rounded(codes)) & hn::Set(kCodePairs, 0xf'0000000f);
    hn::StoreU(hn::TruncateTo(bytes, pairs | hn::ShiftRight<28>(pairs)), bytes, row + column / 2);
  }
}

// Like StoreCodes, but stores four vectors of codes at once, which takes fewer shuffles for each.
// `codes(k)` returns the k-th vector.
template <int kBits, typename Codes>
HWY_INLINE void StoreManyCodes(uint8_t* to, Codes codes) {
  constexpr hn::ScalableTag<uint32_t> kWords;
  constexpr hn::ScalableTag<uint8_t> kBytes;
  constexpr int kBlocks = kLanes<Floats> / 4;
  // Byte k of each word comes from vector k. The bytes are put in order within each 128-bit block,
  // and then across the blocks.
  const auto words = (Rounded(codes(0)) & hn::Set(kWords, 255)) |
                     hn::ShiftLeft<8>(Rounded(codes(1))) | hn::ShiftLeft<16>(Rounded(codes(2))) |
                     hn::ShiftLeft<24>(Rounded(codes(3)));
  alignas(16) static constexpr uint8_t kTransposed[] = {0, 4, 8,  12, 1, 5, 9,  13,
                                                        2, 6, 10, 14, 3, 7, 11, 15};
  static constexpr auto kAcross = [] {
    std::array<int32_t, kLanes<Floats>> lanes;
    for (int i = 0; i < kLanes<Floats>; ++i) lanes[i] = i % kBlocks * 4 + i / kBlocks;
    return lanes;
  }();
  const auto blocks =
      hn::TableLookupBytes(words, hn::BitCast(kWords, hn::LoadDup128(kBytes, kTransposed)));
  const auto bytes = hn::TableLookupLanes(blocks, hn::SetTableIndices(kWords, kAcross.data()));
  if constexpr (kBits == 8) {
    hn::StoreU(hn::BitCast(kBytes, bytes), kBytes, to);
  } else {
    const auto pairs = hn::BitCast(hn::ScalableTag<uint16_t>(), bytes);
    constexpr hn::Half<decltype(kBytes)> kHalf;
    hn::StoreU(hn::TruncateTo(kHalf, pairs | hn::ShiftRight<4>(pairs)), kHalf, to);
  }
}

// EncodeVectors and DecodeVectors return how many columns they have converted.
template <int kBits>
HWY_INLINE int64_t EncodeVectors(const float* x, int64_t dim, RowEncoding encoding, uint8_t* row) {
  constexpr int64_t kAhead = 1024;
  int64_t column = 0;
  const auto codes = [&](int k) HWY_ATTR {
    const float* from = x + column + k * kLanes<Floats>;
    if (k % 2 == 0) __builtin_prefetch(from + kAhead);
    return Unrounded<kBits == 4>(LoadAs<Floats>(from), encoding);
  };
  for (; column + 4 * kLanes<Floats> <= dim; column += 4 * kLanes<Floats>) {
    uint8_t* to = row + column * kBits / 8;
    __builtin_prefetch(to + kAhead);
    StoreManyCodes<kBits>(to, codes);
  }
  for (; column + kLanes<Floats> <= dim; column += kLanes<Floats>) {
    StoreCodes<kBits>(row, column, codes(0));
  }
  return column;
}

template <int kBits>
HWY_INLINE int64_t DecodeVectors(const uint8_t* row, int64_t dim, RowScale scale, float* x) {
  int64_t column = 0;
  for (; column + kLanes<Floats> <= dim; column += kLanes<Floats>) {
    StoreTo(x + column, Decode(LoadCodes<kBits, Floats>(row, column), scale));
  }
  return column;
}

#else

Range RangeOf(const float* x, int64_t dim) {
  return {scalar::Reduced<ReduceRule::kMin>(StridedValues<float>{INFINITY, dim, x, 1}),
          scalar::Reduced<ReduceRule::kMax>(StridedValues<float>{-INFINITY, dim, x, 1})};
}
template <int kBits>
int64_t EncodeVectors(const float*, int64_t, RowEncoding, uint8_t*) {
  return 0;
}
template <int kBits>
int64_t DecodeVectors(const uint8_t*, int64_t, RowScale, float*) {
  return 0;
}

#endif

template <int kBits>
void QuantizeRows(const QuantizeJob job, int64_t begin, int64_t end) {
  // Computing a row's encoding has a long latency, so several rows are computed side by side.
  constexpr int64_t kRowsAtOnce = 8;
  const QuantizedLayout layout = {kBits, job.layout.dim};
  for (; begin < end; begin += kRowsAtOnce) {
    const int64_t rows = std::min(kRowsAtOnce, end - begin);
    Range ranges[kRowsAtOnce];
    RowEncoding encodings[kRowsAtOnce];
    for (int64_t i = 0; i < rows; ++i) {
      ranges[i] = RangeOf(job.values + (begin + i) * layout.dim, layout.dim);
    }
    for (int64_t i = 0; i < rows; ++i) encodings[i] = layout.Fit(ranges[i].low, ranges[i].high);
    for (int64_t i = 0; i < rows; ++i) {
      const float* x = job.values + (begin + i) * layout.dim;
      uint8_t* row = job.packed + (begin + i) * layout.row_bytes();
      const RowEncoding encoding = encodings[i];
      const int64_t done = EncodeVectors<kBits>(x, layout.dim, encoding, row);
      for (int64_t byte = done / layout.codes_per_byte(); byte < layout.code_bytes(); ++byte) {
        row[byte] = scalar::CodeByte(layout, encoding, x, byte);
      }
      layout.WriteScale(row, encoding.stored);
      job.unfit[begin + i] = !encoding.fits();
    }
  }
}

template <int kBits>
void DequantizeRows(const DequantizeJob job, int64_t begin, int64_t end) {
  const QuantizedLayout layout = {kBits, job.layout.dim};
  for (int64_t i = begin; i < end; ++i) {
    const uint8_t* row = job.packed + i * layout.row_bytes();
    float* x = job.values + i * layout.dim;
    const RowScale scale = layout.ReadScale(row);
    const int64_t done = DecodeVectors<kBits>(row, layout.dim, scale, x);
    for (int64_t column = done; column < layout.dim; ++column) {
      x[column] = scalar::Decode(layout.ReadCode(row, column), scale);
    }
  }
}

void QuantizeRange(const QuantizeJob& job, int64_t begin, int64_t end) {
  (job.layout.bits == 8 ? QuantizeRows<8> : QuantizeRows<4>)(job, begin, end);
}

void DequantizeRange(const DequantizeJob& job, int64_t begin, int64_t end) {
  (job.layout.bits == 8 ? DequantizeRows<8> : DequantizeRows<4>)(job, begin, end);
}

}  // namespace
}  // namespace sparseops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseops::cpu {

HWY_EXPORT(QuantizeRange);
HWY_EXPORT(DequantizeRange);

void Quantize(const QuantizeJob& job, Workers& workers) {
  const int64_t bytes = job.rows * job.layout.dim * SizeOf(DType::kFloat32);
  workers.ParallelFor(job.rows, bytes, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(QuantizeRange)(job, begin, end);
  });
}

void Dequantize(const DequantizeJob& job, Workers& workers) {
  const int64_t bytes = job.rows * job.layout.dim * SizeOf(DType::kFloat32);
  workers.ParallelFor(job.rows, bytes, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(DequantizeRange)(job, begin, end);
  });
}

}  // namespace sparseops::cpu
#endif
