// The CPU's Reduce kernel. Float32 has vector loops for AVX2 and AVX-512. Their lanes run along the
// reduced axis if it is the last one, and otherwise across adjacent columns.
#include <algorithm>

#include "kernels/cpu/kernels.h"
#include "kernels/rules/reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduce.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseops::cpu::HWY_NAMESPACE {
namespace {

// The output has a row for each piece. Threads divide it into tiles of up to this many columns.
constexpr int64_t kTileColumns = 4096;

int64_t TilesInRow(const ReduceJob& job) { return (job.view.inner - 1) / kTileColumns + 1; }

// Calls `fn(x, length, out, columns)` for each of the tiles [begin, end). `x` and `out` point to
// the tile's first column.
template <typename T, typename Fn>
HWY_INLINE void ForEachTile(const ReduceJob& job, int64_t begin, int64_t end, Fn fn) {
  const auto [outer, length, inner] = job.view;
  const int64_t piece_length = job.piece_length();
  const int64_t row = begin / TilesInRow(job);
  int64_t column = begin % TilesInRow(job) * kTileColumns;
  int64_t start = row % job.pieces() * piece_length;
  const T* x = static_cast<const T*>(job.x) + (row / job.pieces() * length + start) * inner;
  T* out = static_cast<T*>(job.out) + row * inner;
  if (inner == 1 && job.pieces() == 1) {  // tiles may be tiny here, so the loop must be cheap
    for (int64_t i = 0; i < end - begin; ++i) fn(x + i * length, length, out + i, 1);
    return;
  }
  for (int64_t tile = begin; tile < end; ++tile) {
    const int64_t count = std::min(piece_length, length - start);
    fn(x + column, count, out + column, std::min(kTileColumns, inner - column));
    column += kTileColumns;
    if (column < inner) continue;
    column = 0;
    x += count * inner;
    out += inner;
    start = start + count == length ? 0 : start + count;
  }
}

#if HWY_TARGET <= HWY_AVX2
#include "kernels/cpu/fold-inl.h"

// Adjacent columns, one in each lane, in the form that rules/reduce-inl.h reduces.
struct ColumnValues {
  Floats seed;
  int64_t count;
  const float* first;
  int64_t stride;
  FloatMask columns;
  const float* ahead;  // what to prefetch: the hardware does not follow so many rows at once
  int64_t ahead_stride;

  HWY_INLINE Floats operator[](int64_t i) const {
    __builtin_prefetch(ahead + i * ahead_stride);
    return hn::MaskedLoad(columns, kFloats, first + i * stride);
  }
  template <typename Rule>
  HWY_INLINE Floats Across(Floats total) const {
    return total;
  }
};

template <ReduceRule kRule>
HWY_NOINLINE void ReduceRuns(const ReduceJob& job, int64_t begin, int64_t end) {
  const auto reduce = [](const float* x, int64_t length, float* out, int64_t /*columns*/) HWY_ATTR
      __attribute__((always_inline)) {
    *out = hn::GetLane(Reduced<kRule>(RunValues::Of(x, length, kNeutral<kRule, float>)));
  };
  ForEachTile<float>(job, begin, end, reduce);
}

template <ReduceRule kRule>
HWY_NOINLINE void ReduceColumns(const float* x, int64_t length, int64_t stride, float* out,
                                int64_t columns) {
  // For short rows, the whole next piece is prefetched in address order. Long rows are each
  // prefetched further along.
  const bool short_rows = stride <= ReduceJob::kShortRow;
  for (int64_t column = 0; column < columns; column += kLanes<Floats>) {
    const float* ahead = short_rows ? x + length * (stride + column) : x + column + 64;
    const int64_t width = std::min(columns - column, kLanes<Floats>);
    const FloatMask mask = hn::FirstN(kFloats, width);
    const Floats result =
        Reduced<kRule>(ColumnValues{All(kNeutral<kRule, float>), length, x + column, stride, mask,
                                    ahead, short_rows ? std::min(stride, kLanes<Floats>) : stride});
    if (width == kLanes<Floats>) {
      StoreTo(out + column, result);
    } else {
      hn::BlendedStore(result, mask, kFloats, out + column);
    }
  }
}

// Computes the tiles [begin, end) and returns true, or returns false if the job has no vector loop.
bool TryReduceVectors(const ReduceJob& job, int64_t begin, int64_t end) {
  if (job.dtype != DType::kFloat32) return false;
  if (job.view.inner == 1) {
    VisitReduceRule(job.rule, [](auto rule) { return ReduceRuns<rule()>; })(job, begin, end);
    return true;
  }
  const auto reduce = VisitReduceRule(job.rule, [](auto rule) { return ReduceColumns<rule()>; });
  ForEachTile<float>(job, begin, end, [&](const float* x, int64_t length, float* out, int64_t n) {
    reduce(x, length, job.view.inner, out, n);
  });
  return true;
}

#else

bool TryReduceVectors(const ReduceJob& /*job*/, int64_t /*begin*/, int64_t /*end*/) {
  return false;
}

#endif
}  // namespace
}  // namespace sparseops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseops::cpu {
namespace {

HWY_EXPORT(TryReduceVectors);

template <typename T>
using PlainLoop = void (*)(const T* x, int64_t length, int64_t stride, T* out, int64_t columns);

template <ReduceRule kRule, typename T>
void ReducePlainly(const T* x, int64_t length, int64_t stride, T* out, int64_t columns) {
  for (int64_t column = 0; column < columns; ++column) {
    out[column] =
        scalar::Reduced<kRule>(StridedValues<T>{kNeutral<kRule, T>, length, x + column, stride});
  }
}

template <typename T>
void ReduceScalars(const ReduceJob& job, int64_t begin, int64_t end) {
  const auto reduce = VisitReduceRule(job.rule, [](auto rule) -> PlainLoop<T> {
    if constexpr (KernelTypes(rule()).contains(kDTypeOf<T>)) return ReducePlainly<rule(), T>;
    return nullptr;
  });
  HWY_NAMESPACE::ForEachTile<T>(job, begin, end,
                                [&](const T* x, int64_t length, T* out, int64_t n) {
                                  reduce(x, length, job.view.inner, out, n);
                                });
}

}  // namespace

void Reduce(const ReduceJob& job, Workers& workers) {
  const auto [outer, length, inner] = job.view;
  if (inner == 0) return;
  const int64_t tiles = outer * job.pieces() * HWY_NAMESPACE::TilesInRow(job);
  const int64_t bytes = outer * (length + 1) * inner * SizeOf(job.dtype);
  workers.ParallelFor(tiles, bytes, [&](int64_t begin, int64_t end) {
    if (HWY_DYNAMIC_DISPATCH(TryReduceVectors)(job, begin, end)) return;
    VisitDType(job.dtype, [&]<typename T>(T) {
      if constexpr (std::is_arithmetic_v<T>) ReduceScalars<T>(job, begin, end);
    });
  });
}

}  // namespace sparseops::cpu
#endif
