// The fused backward pass and optimizer step: each row and its slots are read and written once.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/step.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <bit>

#include "kernels/backend/salt.h"
#include "kernels/core/buffer.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/prefetch.h"
#include "kernels/cpu/split.h"
#include "kernels/rules/rounding.h"
#include "kernels/rules/row_sum.h"

HWY_BEFORE_NAMESPACE();
namespace sparseops::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/cpu/vector-inl.h"
#include "kernels/rules/optimizers-inl.h"

#define SPARSEOPS_LAMBDA HWY_ATTR __attribute__((always_inline))

// Calls `fn(V{}, column)` over a row, with the widest value type V that fits what is left.
template <typename T, typename Fn>
HWY_INLINE void ForColumns(int64_t dim, Fn fn) {
  int64_t column = 0;
  if constexpr (std::is_same_v<T, float> && kLanes < Floats >> 4) {
    for (; column + kLanes<Floats> <= dim; column += kLanes<Floats>) fn(Floats{}, column);
    for (; column + 4 <= dim; column += 4) fn(FourFloats{}, column);
  }
  for (; column < dim; ++column) fn(T{}, column);
}

// The scaled sum of gradients [first, last), which is put in `sum`.
template <typename T>
HWY_NOINLINE const T* SumGradients(const StepJob& job, int64_t first, int64_t last, T* sum) {
  constexpr int64_t kAhead = 8;
  const RowList gradients = job.gradients;
  const int64_t dim = job.dim;
  const auto* scales = static_cast<const T*>(job.scales);
  for (int64_t i = first; i < last; ++i) {
    const T* gradient = gradients.Row<T>(i);
    const T* later = gradients.Row<T>(std::min(i + kAhead, gradients.size() - 1));
    const T scale = scales != nullptr ? scales[i] : 1;
    ForColumns<T>(dim, [&]<typename V>(V /*type*/, int64_t column) SPARSEOPS_LAMBDA {
      __builtin_prefetch(later + column);
      const V term = LoadAs<V>(gradient + column) * Splat<V>(scale);
      StoreTo(sum + column, i == first ? term : LoadAs<V>(sum + column) + term);
    });
  }
  return sum;
}

template <typename Half>
HWY_NOINLINE void WidenRow(const Half* row, int64_t dim, float* out) {
  ForColumns<float>(dim, [&]<typename V>(V /*type*/, int64_t column)
                             SPARSEOPS_LAMBDA { StoreTo(out + column, LoadAs<V>(row + column)); });
}

template <typename Half>
HWY_NOINLINE void RoundRow(const float* HWY_RESTRICT row, int64_t dim, scalar::RowNoise noise,
                           Half* HWY_RESTRICT out) {
  // The compiler vectorises a loop of known length.
  const auto round = [&]<int kCount>(int64_t first) SPARSEOPS_LAMBDA {
    for (int i = 0; i < kCount; ++i) {
      const uint32_t bits = noise.At(static_cast<uint32_t>(first) + i);
      out[first + i].bits = scalar::RoundAtRandom<Half>(row[first + i], bits);
    }
  };
  int64_t column = 0;
  for (; column + 16 <= dim; column += 16) round.template operator()<16>(column);
  for (; column + 4 <= dim; column += 4) round.template operator()<4>(column);
  for (; column < dim; ++column) round.template operator()<1>(column);
}

// What a step reads.
template <typename T>
struct Operands {
  T* weights;
  T* slots[kMaxSlots];
  const T* gradient;
};

template <typename Rule>
inline constexpr int kFullSlots = Rule::kSlots;
template <>
inline constexpr int kFullSlots<RowwiseAdagradRule> = 0;

template <int kSlots, typename T>
HWY_INLINE void PrefetchColumn(const Operands<T>& row, int64_t column) {
  __builtin_prefetch(row.weights + column);
#pragma GCC unroll 2
  for (int k = 0; k < kSlots; ++k) __builtin_prefetch(row.slots[k] + column);
  __builtin_prefetch(row.gradient + column);
}

// The `later` row is prefetched column by column, so that memory and arithmetic overlap.
template <typename Rule, typename T>
HWY_INLINE void StepRow(Rule /*rule*/, const StepConstants<T>& constants, int64_t dim,
                        const Operands<T>& row, const Operands<T>& later) {
  ForColumns<T>(dim, [&]<typename V>(V /*type*/, int64_t column) SPARSEOPS_LAMBDA {
    PrefetchColumn<Rule::kSlots>(later, column + kLanes<V> - 1);
    V w = LoadAs<V>(row.weights + column);
    V s[kMaxSlots];
#pragma GCC unroll 2
    for (int k = 0; k < Rule::kSlots; ++k) s[k] = LoadAs<V>(row.slots[k] + column);
    Rule::Step(constants, LoadAs<V>(row.gradient + column), w, s);
    StoreTo(row.weights + column, w);
#pragma GCC unroll 2
    for (int k = 0; k < Rule::kSlots; ++k) StoreTo(row.slots[k] + column, s[k]);
  });
}

template <typename T>
HWY_INLINE void StepRow(RowwiseAdagradRule /*rule*/, const StepConstants<T>& constants, int64_t dim,
                        const Operands<T>& row, const Operands<T>& later) {
  using Rule = RowwiseAdagradRule;
  T sums[kRowSums<T>];
  sums[0] = 0;
  ForColumns<T>(dim, [&]<typename V>(V /*type*/, int64_t column) SPARSEOPS_LAMBDA {
    PrefetchColumn<0>(later, column + kLanes<V> - 1);
    const V square =
        Rule::Square(constants, LoadAs<V>(row.gradient + column), LoadAs<V>(row.weights + column));
    T* sum = sums + (column & (kRowSums<T> - 1));
    StoreTo(sum, column < kRowSums<T> ? square : LoadAs<V>(sum) + square);
  });
  for (int64_t count = std::min<int64_t>(dim, kRowSums<T>); count > 1;) {
    const int64_t half = std::bit_floor<uint64_t>(count - 1);
    ForColumns<T>(count - half, [&]<typename V>(V /*type*/, int64_t i) SPARSEOPS_LAMBDA {
      StoreTo(sums + i, LoadAs<V>(sums + i) + LoadAs<V>(sums + half + i));
    });
    count = half;
  }
  const T rate = Rule::Rate(constants, sums[0] / static_cast<T>(dim), *row.slots[0]);
  ForColumns<T>(dim, [&]<typename V>(V /*type*/, int64_t column) SPARSEOPS_LAMBDA {
    V w = LoadAs<V>(row.weights + column);
    Rule::Step(constants, rate, LoadAs<V>(row.gradient + column), w);
    StoreTo(row.weights + column, w);
  });
}

// A 16-bit row is widened into `space`, stepped there, and rounded back.
class NarrowRow {
 public:
  NarrowRow(const StepJob& job, int64_t r) : job_(job), r_(r) {}

  void Widen(float* space) const {
    if (job_.narrow->dtype == DType::kFloat16) {
      WidenRow(job_.rows.Row<Float16>(r_), job_.dim, space);
    } else {
      WidenRow(job_.rows.Row<BFloat16>(r_), job_.dim, space);
    }
  }

  void Round(const float* space, int64_t earlier_steps) const {
    const scalar::RowNoise noise = {Salt(*job_.narrow, r_),
                                    static_cast<uint32_t>(earlier_steps * job_.dim)};
    if (job_.narrow->dtype == DType::kFloat16) {
      RoundRow(space, job_.dim, noise, job_.rows.Row<Float16>(r_));
    } else {
      RoundRow(space, job_.dim, noise, job_.rows.Row<BFloat16>(r_));
    }
  }

 private:
  const StepJob& job_;
  int64_t r_;
};

template <typename Rule, typename T>
HWY_NOINLINE void StepRows(const StepJob& shared_job) {
  constexpr bool kFloat = std::is_same_v<T, float>;
  // Local copies can stay in registers: no store to a row can change them.
  const StepJob job = shared_job;
  const StepConstants<T> constants = job.constants.As<T>();
  const auto operands = [&](int64_t r) SPARSEOPS_LAMBDA {
    r = std::min(r, job.size() - 1);
    const int64_t id = job.rows.ids()[r];
    return Operands<T>{job.rows.layout().Row<T>(id),
                       {job.slots[0].Row<T>(id), job.slots[1].Row<T>(id)},
                       job.gradients.Row<T>(job.groups.start(r))};
  };
  // The first line of each operand goes twice as far ahead as the rest.
  const auto prefetch_start = [&](int64_t r) SPARSEOPS_LAMBDA {
    constexpr bool kRowwise = std::is_same_v<Rule, RowwiseAdagradRule>;
    PrefetchColumn<kRowwise ? 1 : kFullSlots<Rule>>(operands(r), 0);
  };
  const int64_t ahead = RowsAhead(job.dim * 8 * sizeof(T)) / 2;
  for (int64_t r = 0; r < std::min(2 * ahead, job.size()); ++r) prefetch_start(r);

  Buffer<T> space(2 * job.dim);
  T* const sum = space.data();
  T* const widened = sum + job.dim;
  for (int64_t r = 0; r < job.size(); ++r) {
    prefetch_start(r + 2 * ahead);
    Operands<T> row = operands(r);
    Operands<T> later = operands(r + ahead);
    if (kFloat && job.narrow) {
      PrefetchRow(reinterpret_cast<const char*>(later.weights), job.dim * sizeof(Float16));
      row.weights = later.weights = widened;
    }
    const int64_t start = job.groups.start(r);
    const int64_t end = job.groups.start(r + 1);
    const int64_t batch = job.in_order ? 1 : end - start;
    for (int64_t i = start; i < end; i += batch) {
      if (job.scales != nullptr || end - start > 1) {
        row.gradient = SumGradients(shared_job, i, i + batch, sum);
      }
      if constexpr (kFloat) {
        if (job.narrow) NarrowRow(shared_job, r).Widen(widened);
      }
      StepRow(Rule{}, constants, job.dim, row, later);
      if constexpr (kFloat) {
        if (job.narrow) NarrowRow(shared_job, r).Round(widened, i - start);
      }
    }
  }
}

#undef SPARSEOPS_LAMBDA

}  // namespace

void StepJobs(std::span<const StepJob> jobs) {
  for (const StepJob& job : jobs) {
    if (job.size() == 0 || job.dim == 0) continue;
    VisitStepRule(job.rule, [&]<typename Rule>(Rule /*rule*/) {
      job.dtype == DType::kFloat64 ? StepRows<Rule, double>(job) : StepRows<Rule, float>(job);
    });
  }
}

}  // namespace sparseops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseops::cpu {

HWY_EXPORT(StepJobs);

void Step(std::span<const StepJob> jobs, Workers& workers) {
  Split(jobs, workers, HWY_DYNAMIC_DISPATCH(StepJobs));
}

}  // namespace sparseops::cpu
#endif
