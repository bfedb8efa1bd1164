// The fused backward pass and optimizer step: each row and its slots are read and written once.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/step.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/core/buffer.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/prefetch.h"
#include "kernels/cpu/split.h"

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

// The scaled sum of gradients [first, last), which is put in `sum` unless it exists already.
template <typename T>
HWY_INLINE const T* SumGradients(const StepJob& job, int64_t first, int64_t last, T* sum) {
  const auto* scales = static_cast<const T*>(job.scales);
  if (scales == nullptr && last - first == 1) return job.gradients.Row<T>(first);
  for (int64_t i = first; i < last; ++i) {
    const T* gradient = job.gradients.Row<T>(i);
    const T scale = scales != nullptr ? scales[i] : 1;
    ForColumns<T>(job.dim, [&]<typename V>(V /*type*/, int64_t column) SPARSEOPS_LAMBDA {
      const V term = LoadAs<V>(gradient + column) * Splat<V>(scale);
      StoreTo(sum + column, i == first ? term : LoadAs<V>(sum + column) + term);
    });
  }
  return sum;
}

template <typename Rule, typename T>
HWY_INLINE void StepRow(Rule /*rule*/, const StepJob& job, const StepConstants<T>& constants,
                        int64_t id, const T* gradient) {
  T* weights = job.rows.layout().Row<T>(id);
  T* slots[kMaxSlots] = {job.slots[0].Row<T>(id), job.slots[1].Row<T>(id)};
  ForColumns<T>(job.dim, [&]<typename V>(V /*type*/, int64_t column) SPARSEOPS_LAMBDA {
    V w = LoadAs<V>(weights + column);
    V s[kMaxSlots];
    for (int k = 0; k < Rule::kSlots; ++k) s[k] = LoadAs<V>(slots[k] + column);
    Rule::Step(constants, LoadAs<V>(gradient + column), w, s);
    StoreTo(weights + column, w);
    for (int k = 0; k < Rule::kSlots; ++k) StoreTo(slots[k] + column, s[k]);
  });
}

template <typename T>
HWY_INLINE void StepRow(RowwiseAdagradRule /*rule*/, const StepJob& job,
                        const StepConstants<T>& constants, int64_t id, const T* gradient) {
  using Rule = RowwiseAdagradRule;
  T* weights = job.rows.layout().Row<T>(id);
  T total = 0;
  ForColumns<T>(job.dim, [&]<typename V>(V /*type*/, int64_t column) SPARSEOPS_LAMBDA {
    const V square =
        Rule::Square(constants, LoadAs<V>(gradient + column), LoadAs<V>(weights + column));
    if constexpr (std::is_arithmetic_v<V>) {
      total += square;
    } else {
      total += hn::GetLane(hn::SumOfLanes(hn::DFromV<V>(), square));
    }
  });
  const T rate = Rule::Rate(constants, total / static_cast<T>(job.dim), *job.slots[0].Row<T>(id));
  ForColumns<T>(job.dim, [&]<typename V>(V /*type*/, int64_t column) SPARSEOPS_LAMBDA {
    V w = LoadAs<V>(weights + column);
    Rule::Step(constants, rate, LoadAs<V>(gradient + column), w);
    StoreTo(weights + column, w);
  });
}

#undef SPARSEOPS_LAMBDA

template <typename Rule, typename T>
HWY_NOINLINE void StepRows(const StepJob& shared_job) {
  // Local copies can stay in registers: no store to a row can change them.
  const StepJob job = shared_job;
  const StepConstants<T> constants = job.constants.As<T>();
  const int64_t row_bytes = job.dim * static_cast<int64_t>(sizeof(T));
  const auto prefetch = [&](int64_t r) HWY_ATTR __attribute__((always_inline)) {
    const int64_t id = job.rows.id(r);
    PrefetchRow(job.rows.layout().Row<char>(id), row_bytes);
    if constexpr (std::is_same_v<Rule, RowwiseAdagradRule>) {
      __builtin_prefetch(job.slots[0].Row<char>(id));
    } else {
      for (int k = 0; k < Rule::kSlots; ++k) PrefetchRow(job.slots[k].Row<char>(id), row_bytes);
    }
    PrefetchRow(job.gradients.Row<char>(job.groups.start(r)), row_bytes);
  };
  const int64_t ahead = std::min(RowsAhead(2 * row_bytes) / 2, job.size());
  for (int64_t r = 0; r < ahead; ++r) prefetch(r);

  Buffer<T> sum(job.dim);
  for (int64_t r = 0; r < job.size(); ++r) {
    if (r + ahead < job.size()) prefetch(r + ahead);
    const int64_t end = job.groups.start(r + 1);
    const int64_t batch = job.in_order ? 1 : job.groups.length(r);
    for (int64_t i = job.groups.start(r); i < end; i += batch) {
      StepRow(Rule{}, job, constants, job.rows.id(r), SumGradients(job, i, i + batch, sum.data()));
    }
  }
}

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
