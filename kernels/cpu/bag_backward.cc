// The CPU's BagBackward kernel. Float32 rows have vector loops for AVX2 and AVX-512.
#include "kernels/rules/bag_backward.h"

#include "kernels/base/work_scope.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/prefetch.h"
#include "kernels/rules/reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/bag_backward.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseops::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET <= HWY_AVX2
#include "kernels/cpu/fold-inl.h"
// This include depends on the one above, so the two must not be sorted together.
#include "kernels/rules/bag_backward-inl.h"

// The element-wise products of two arrays, as a list that Reduced can sum.
struct ProductValues : RunValues {
  const float* second;

  HWY_INLINE Floats operator[](int64_t i) const {
    return RunValues::operator[](i) * LoadAs<Floats>(second + i * kLanes<Floats>);
  }
};

// Computes one bag and returns true, or returns false if the job has no vector loop.
bool TryBagByVectors(const BagBackwardJob& job, int64_t bag) {
  if (job.dtype != DType::kFloat32 || job.dim < kLanes<Floats>) return false;
  const int64_t begin = job.bags.start(bag);
  const int64_t end = job.bags.start(bag + 1);
  const float* gradient = job.gradients.Row<float>(bag);
  const RowList rows = job.rows;
  const Strided out = job.out;
  if (job.kind == BagBackwardJob::Kind::kDot) {
    const Floats gradient_tail = RunValues::Of(gradient, job.dim, 0).seed;
    for (int64_t i = begin; i < end; ++i) {
      if (i % 256 == 255 && WorkScope::ShouldStop()) break;  // ParallelFor checks only between bags
      ProductValues products = {RunValues::Of(rows.Row<float>(i), job.dim, 0), gradient};
      products.seed *= gradient_tail;
      *out.Row<float>(i) = hn::GetLane(Reduced<ReduceRule::kSum>(products));
    }
    return true;
  }
  for (int64_t next = 0; next < job.dim; next += kLanes<Floats>) {
    const int64_t column = std::min(next, job.dim - kLanes<Floats>);  // overlaps at the row's end
    RouteToMax(
        begin, end, LoadAs<Floats>(gradient + column),
        [&](int64_t i) HWY_ATTR { return LoadAs<Floats>(rows.Row<float>(i) + column); },
        [&](int64_t i, Floats share) HWY_ATTR { StoreTo(out.Row<float>(i) + column, share); });
  }
  return true;
}

#else

bool TryBagByVectors(const BagBackwardJob& /*job*/, int64_t /*bag*/) { return false; }

#endif
}  // namespace
}  // namespace sparseops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseops::cpu {
namespace {

HWY_EXPORT(TryBagByVectors);

template <typename T>
void BagByScalars(const BagBackwardJob& job, int64_t bag) {
  using Number = Widened<T>;
  const int64_t begin = job.bags.start(bag);
  const int64_t end = job.bags.start(bag + 1);
  const Number* gradient = job.gradients.Row<Number>(bag);
  if (job.kind == BagBackwardJob::Kind::kDot) {
    for (int64_t i = begin; i < end; ++i) {
      if (i % 256 == 255 && WorkScope::ShouldStop()) break;
      const T* row = job.rows.Row<T>(i);
      double dot = 0;
      for (int64_t j = 0; j < job.dim; ++j) dot += static_cast<Number>(row[j]) * gradient[j];
      *job.out.Row<Number>(i) = static_cast<Number>(dot);
    }
    return;
  }
  for (int64_t column = 0; column < job.dim; ++column) {
    scalar::RouteToMax(
        begin, end, gradient[column],
        [&](int64_t i) { return static_cast<Number>(job.rows.Row<T>(i)[column]); },
        [&](int64_t i, Number share) { job.out.Row<Number>(i)[column] = share; });
  }
}

}  // namespace

void BagBackward(const BagBackwardJob& job, Workers& workers) {
  const int64_t row_bytes = job.dim * SizeOf(job.dtype);
  const int64_t ahead = RowsAhead(row_bytes);
  workers.ParallelFor(
      job.bags.size(), job.rows.size() * row_bytes, [&](int64_t begin, int64_t end) {
        const auto by_vectors = HWY_DYNAMIC_DISPATCH(TryBagByVectors);
        for (int64_t bag = begin; bag < end; ++bag) {
          if (job.bags.length(bag) == 0) continue;
          const int64_t last = std::min(job.bags.start(bag + 1) + ahead, job.rows.size());
          for (int64_t i = job.bags.start(bag) + ahead; i < last; ++i) {
            PrefetchRow(job.rows.Row<char>(i), row_bytes);
          }
          if (by_vectors(job, bag)) continue;
          VisitDType(job.dtype, [&]<typename T>(T) {
            if constexpr (kFloatTypes.contains(kDTypeOf<T>)) BagByScalars<T>(job, bag);
          });
        }
      });
}

}  // namespace sparseops::cpu
#endif
