// Row-wise quantization. AVX2 and AVX-512 take a row's whole vectors, and plain code the rest.
#include "kernels/cpu/kernels.h"
#include "kernels/rules/reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quantize.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseops::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET <= HWY_AVX2
#include "kernels/cpu/fold-inl.h"
// These build on the files above.
#include "kernels/cpu/decode-inl.h"
#include "kernels/rules/quantize-inl.h"

// The processor's own minimum and maximum, which may lose a NaN.
struct LowerRule {
  static HWY_INLINE Floats Apply(Floats a, Floats b) { return hn::Min(a, b); }
};
struct HigherRule {
  static HWY_INLINE Floats Apply(Floats a, Floats b) { return hn::Max(a, b); }
};

HWY_INLINE RowEncoding FitRow(QuantizedLayout layout, const float* x) {
  const RunValues values = RunValues::Of(x, layout.dim, layout.dim > 0 ? x[0] : 0);
  Floats low = values.seed;
  Floats high = low;
  FloatMask nan = IsNaN(low);
  for (int64_t i = 0; i < values.count; i += 2) {
    const Floats a = values[i];
    const Floats b = LoadAs<Floats>(x + std::min(i + 1, values.count - 1) * kLanes<Floats>);
    low = hn::Min(low, hn::Min(a, b));
    high = hn::Max(high, hn::Max(a, b));
    nan = Or(nan, Or(IsNaN(a), IsNaN(b)));
  }
  if (HWY_UNLIKELY(!hn::AllFalse(kFloats, nan))) return layout.Fit(NAN, NAN);
  return layout.Fit(hn::GetLane(values.Across<LowerRule>(low)),
                    hn::GetLane(values.Across<HigherRule>(high)));
}

template <int kBits>
HWY_INLINE void StoreCodes(uint8_t* row, int64_t column, Floats codes) {
  // Adding 2^23 rounds a code, ties to even, and leaves it in the low bits.
  const Floats biased = codes + Splat<Floats>(0x1p23f);
  if constexpr (kBits == 8) {
    const hn::Rebind<uint8_t, hn::ScalableTag<uint32_t>> bytes;
    const auto words = hn::BitCast(hn::ScalableTag<uint32_t>(), biased);
    hn::StoreU(hn::TruncateTo(bytes, words), bytes, row + column);
  } else {
    constexpr hn::ScalableTag<uint64_t> kCodePairs;
    const hn::Rebind<uint8_t, decltype(kCodePairs)> bytes;
    const auto pairs = hn::BitCast(kCodePairs, biased) & hn::Set(kCodePairs, 0xf'0000000f);
    hn::StoreU(hn::TruncateTo(bytes, pairs | hn::ShiftRight<28>(pairs)), bytes, row + column / 2);
  }
}

// These two return how many columns they have done.
template <int kBits>
HWY_INLINE int64_t EncodeVectors(const float* x, int64_t dim, RowEncoding encoding, uint8_t* row) {
  int64_t column = 0;
#pragma GCC unroll 4
  for (; column + kLanes<Floats> <= dim; column += kLanes<Floats>) {
    StoreCodes<kBits>(row, column, Unrounded<kBits == 4>(LoadAs<Floats>(x + column), encoding));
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

RowEncoding FitRow(QuantizedLayout layout, const float* x) {
  return layout.Fit(
      scalar::Reduced<ReduceRule::kMin>(StridedValues<float>{INFINITY, layout.dim, x, 1}),
      scalar::Reduced<ReduceRule::kMax>(StridedValues<float>{-INFINITY, layout.dim, x, 1}));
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
  // A row's encoding takes long to arrive, so those of several rows are worked out side by side.
  constexpr int64_t kRowsAtOnce = 8;
  const QuantizedLayout layout = {kBits, job.layout.dim};
  for (; begin < end; begin += kRowsAtOnce) {
    const int64_t rows = std::min(kRowsAtOnce, end - begin);
    RowEncoding encodings[kRowsAtOnce];
    for (int64_t i = 0; i < rows; ++i) {
      encodings[i] = FitRow(layout, job.values + (begin + i) * layout.dim);
    }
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
