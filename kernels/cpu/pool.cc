// Gather and reduce. A bag's running result stays in registers, a block of columns at a time,
// while the rows of later bags are prefetched.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/prefetch.h"
#include "kernels/cpu/split.h"

HWY_BEFORE_NAMESPACE();
namespace sparseops::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/cpu/vector-inl.h"
#include "kernels/rules/pooling-inl.h"

// Walks the gathered rows of all jobs, across bag and table boundaries, ahead of the kernel.
struct Lookahead {
  const int64_t* id = nullptr;
  const int64_t* last_id = nullptr;
  Strided layout;
  int64_t row_bytes = 0;
  std::span<const PoolJob> later_jobs;

  HWY_INLINE void Advance() {
    while (HWY_UNLIKELY(id == last_id)) {
      if (later_jobs.empty()) return;
      const PoolJob& job = later_jobs.front();
      later_jobs = later_jobs.subspan(1);
      if (job.rows.ids() == nullptr) continue;
      id = job.rows.ids();
      last_id = id + job.rows.size();
      layout = job.rows.layout();
      row_bytes = job.dim * SizeOf(job.dtype);
    }
    PrefetchRow(layout.Row<char>(*id++), row_bytes);
  }
};

// A bag that is not empty.
template <typename T>
struct Bag {
  RowList rows;
  const Widened<T>* weights;
  Widened<T> divisor;
  Widened<T>* out;
};

// Reduces kCount values of type V, from `column` on.
template <typename Rule, bool kWeighted, typename V, int kCount, typename T>
HWY_INLINE void ReduceColumns(const Bag<T>& bag, int64_t column, Lookahead& lookahead) {
  const bool prefetch = column == 0 && bag.rows.ids() != nullptr;
  V result[kCount];
  const auto read = [&](const T* row, int64_t i, int k) HWY_ATTR __attribute__((always_inline)) {
    const V x = LoadAs<V>(row + column + k * kLanes<V>);
    if constexpr (kWeighted) return x * Splat<V>(bag.weights[i]);
    return x;
  };
  if (prefetch) lookahead.Advance();
  const T* row = bag.rows.template Row<T>(0);
#pragma GCC unroll 8
  for (int k = 0; k < kCount; ++k) result[k] = read(row, 0, k);
  for (int64_t i = 1; i < bag.rows.size(); ++i) {
    if (prefetch) lookahead.Advance();
    row = bag.rows.template Row<T>(i);
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) result[k] = Rule::Combine(result[k], read(row, i, k));
  }
  if constexpr (std::is_floating_point_v<Widened<T>>) {
    if (bag.divisor != 1) {
#pragma GCC unroll 8
      for (int k = 0; k < kCount; ++k) {
        result[k] = bag.divisor == 0 ? Splat<V>(0) : result[k] / Splat<V>(bag.divisor);
      }
    }
  }
#pragma GCC unroll 8
  for (int k = 0; k < kCount; ++k) StoreTo(bag.out + column + k * kLanes<V>, result[k]);
}

// Covers the row with blocks of up to kCount vectors. The last vector may overlap the one before.
template <typename Rule, bool kWeighted, typename V, int kCount, typename T>
HWY_INLINE void ReduceRow(const Bag<T>& bag, int64_t column, int64_t dim, Lookahead& lookahead) {
  constexpr int64_t kWidth = kCount * kLanes<V>;
  if constexpr (kCount == 1) {
    for (; column < dim; column += kWidth) {
      ReduceColumns<Rule, kWeighted, V, 1>(bag, std::min(column, dim - kWidth), lookahead);
    }
  } else {
    for (; column + kWidth <= dim; column += kWidth) {
      ReduceColumns<Rule, kWeighted, V, kCount>(bag, column, lookahead);
    }
    if (column < dim) ReduceRow<Rule, kWeighted, V, kCount / 2>(bag, column, dim, lookahead);
  }
}

template <typename Rule, bool kWeighted, typename T, typename V, int kCount>
HWY_NOINLINE void ReduceBags(const PoolJob& shared_job, Lookahead& shared_lookahead) {
  using Number = Widened<T>;
  constexpr int64_t kOutputsAhead = 4;
  // Local copies can stay in registers: no store through `out` can change them.
  const PoolJob job = shared_job;
  Lookahead lookahead = shared_lookahead;
  const auto* weights = static_cast<const Number*>(job.weights);
  const auto* divisors = static_cast<const Number*>(job.divisors);
  const int64_t out_bytes = job.dim * static_cast<int64_t>(sizeof(Number));
  for (int64_t b = 0; b < job.bags.size(); ++b) {
    const int64_t start = job.bags.start(b);
    const Bag<T> bag = {job.rows.Slice(start, job.bags.length(b)),
                        kWeighted ? weights + start : nullptr,
                        divisors != nullptr ? divisors[b] : 1, job.out.Row<Number>(b)};
    if (job.out.stride != out_bytes) PrefetchRow(job.out.Row<char>(b + kOutputsAhead), out_bytes);
    if (bag.rows.size() == 0) {
      std::fill_n(bag.out, job.dim, static_cast<Number>(job.fill));
    } else {
      ReduceRow<Rule, kWeighted, V, kCount>(bag, 0, job.dim, lookahead);
    }
  }
  shared_lookahead = lookahead;
}

// Bags of consecutive single floats: here the lanes run along the bag instead of the row.
template <typename Rule>
HWY_NOINLINE void ReduceRuns(const PoolJob& job) {
  constexpr bool kSum = std::is_same_v<Rule, SumRule>;
  constexpr int64_t kN = kLanes<Floats>;
  const hn::DFromV<Floats> d;
  const auto* divisors = static_cast<const float*>(job.divisors);
  for (int64_t b = 0; b < job.bags.size(); ++b) {
    const float* x = job.rows.Row<float>(job.bags.start(b));
    const int64_t length = job.bags.length(b);
    float& out = *job.out.Row<float>(b);
    if (length == 0) {
      out = static_cast<float>(job.fill);
      continue;
    }
    const Floats neutral = hn::Set(d, kSum ? -0.0f : x[0]);
    const auto load_first = [&](const float* from, int64_t count) HWY_ATTR {
      const auto mask = hn::FirstN(d, count);
      return hn::IfThenElse(mask, hn::MaskedLoad(mask, d, from), neutral);
    };
    Floats even = neutral;
    Floats odd = neutral;
    int64_t i = 0;
    for (; i + 2 * kN < length; i += 2 * kN) {
      even = Rule::Combine(even, hn::LoadU(d, x + i));
      odd = Rule::Combine(odd, hn::LoadU(d, x + i + kN));
    }
    const int64_t half = std::min(length - i, kN);
    even = Rule::Combine(even, load_first(x + i, half));
    odd = Rule::Combine(odd, load_first(x + std::min(i + half, length - 1), length - i - half));
    const Floats lanes = Rule::Combine(even, odd);
    if constexpr (kSum) {
      out = hn::GetLane(hn::SumOfLanes(d, lanes));
      if (divisors != nullptr) out = divisors[b] == 0 ? 0 : out / divisors[b];
    } else if (!hn::AllFalse(d, hn::IsNaN(lanes))) {
      out = NAN;
    } else {
      out = hn::GetLane(std::is_same_v<Rule, MaxRule> ? hn::MaxOfLanes(d, lanes)
                                                      : hn::MinOfLanes(d, lanes));
    }
  }
}

template <typename Rule, bool kWeighted, typename T>
void PoolWidth(const PoolJob& job, Lookahead& lookahead) {
  if constexpr (std::is_same_v<Widened<T>, float> && kLanes < Floats >> 1) {
    if constexpr (std::is_same_v<T, float> && !kWeighted) {
      const bool runs = job.rows.ids() == nullptr && job.rows.layout().stride == sizeof(float);
      if (runs && job.dim == 1) return ReduceRuns<Rule>(job);
    }
    if (job.dim >= kLanes<Floats>) return ReduceBags<Rule, kWeighted, T, Floats, 8>(job, lookahead);
    if (job.dim >= 4) return ReduceBags<Rule, kWeighted, T, FourFloats, 1>(job, lookahead);
  }
  ReduceBags<Rule, kWeighted, T, Widened<T>, 1>(job, lookahead);
}

template <typename T>
void PoolTyped(const PoolJob& job, Lookahead& lookahead) {
  if constexpr (std::is_floating_point_v<Widened<T>>) {
    if (job.weights != nullptr) return PoolWidth<SumRule, true, T>(job, lookahead);
    VisitReduction(job.reduction,
                   [&](auto rule) { PoolWidth<decltype(rule), false, T>(job, lookahead); });
  } else if constexpr (kIndexTypes.contains(kDTypeOf<T>)) {
    PoolWidth<SumRule, false, T>(job, lookahead);
  }
}

}  // namespace

void PoolJobs(std::span<const PoolJob> jobs) {
  Lookahead lookahead = {.later_jobs = jobs};
  const int64_t ahead = RowsAhead(jobs.front().dim * SizeOf(jobs.front().dtype));
  for (int64_t i = 0; i < ahead; ++i) lookahead.Advance();
  for (const PoolJob& job : jobs) {
    VisitDType(job.dtype, [&](auto type) { PoolTyped<decltype(type)>(job, lookahead); });
  }
}

}  // namespace sparseops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseops::cpu {

HWY_EXPORT(PoolJobs);

void Pool(std::span<const PoolJob> jobs, Workers& workers) {
  Split(jobs, workers, HWY_DYNAMIC_DISPATCH(PoolJobs));
}

}  // namespace sparseops::cpu
#endif
