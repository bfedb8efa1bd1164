// The CPU's Step kernel. It sums gradients and applies the optimizer in one pass, so each row and
// its slots are read and written once.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/step.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <bit>

#include "kernels/backend/salt.h"
#include "kernels/base/buffer.h"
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
  if constexpr (std::is_same_v<T, float> && 4 < kLanes<Floats>) {
    for (; column + kLanes<Floats> <= dim; column += kLanes<Floats>) fn(Floats{}, column);
    for (; column + 4 <= dim; column += 4) fn(FourFloats{}, column);
  }
  for (; column < dim; ++column) fn(T{}, column);
}

// Writes the sum of the scaled gradients [first, last) to `sum`, and returns `sum`.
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

// Rounds a float32 row stochastically to 16 bits.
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

// The addresses of everything that one row's step reads or writes.
template <typename T>
struct Operands {
  T* weights;
  T* slots[kMaxSlots];
  const T* gradient;
};

template <int kColumnSlots, typename T>
HWY_INLINE void PrefetchColumn(const Operands<T>& row, int64_t column) {
  __builtin_prefetch(row.weights + column);
#pragma GCC unroll 2
  for (int k = 0; k < kColumnSlots; ++k) __builtin_prefetch(row.slots[k] + column);
  __builtin_prefetch(row.gradient + column);
}

// Steps `row`. The `near` row is prefetched column by column, so that memory accesses overlap the
// arithmetic.
template <typename Rule, typename T>
HWY_INLINE void StepRow(Rule /*rule*/, const StepConstants<T>& constants, int64_t dim,
                        Operands<T> row, Operands<T> near) {
  if (dim % (kCacheLine / sizeof(T)) != 0) PrefetchColumn<Rule::kColumnSlots>(near, 0);
  ForColumns<T>(dim, [&]<typename V>(V /*type*/, int64_t column) SPARSEOPS_LAMBDA {
    PrefetchColumn<Rule::kColumnSlots>(near, column + kLanes<V> - 1);
    V w = LoadAs<V>(row.weights + column);
    V s[kMaxSlots];
#pragma GCC unroll 2
    for (int k = 0; k < Rule::kColumnSlots; ++k) s[k] = LoadAs<V>(row.slots[k] + column);
    Rule::Step(constants, LoadAs<V>(row.gradient + column), w, s);
    StoreTo(row.weights + column, w);
#pragma GCC unroll 2
    for (int k = 0; k < Rule::kColumnSlots; ++k) StoreTo(row.slots[k] + column, s[k]);
  });
}

// Row-wise Adagrad needs two passes. The first sums squares in the order that row_sum.h prescribes,
// and the second steps the weights.
template <typename T>
HWY_INLINE void StepRow(RowwiseAdagradRule /*rule*/, const StepConstants<T>& constants, int64_t dim,
                        Operands<T> row, Operands<T> near) {
  using Rule = RowwiseAdagradRule;
  __builtin_prefetch(near.slots[0]);
  T sums[kRowSums<T>];
  sums[0] = 0;
  ForColumns<T>(dim, [&]<typename V>(V /*type*/, int64_t column) SPARSEOPS_LAMBDA {
    PrefetchColumn<0>(near, column + kLanes<V> - 1);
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

#undef SPARSEOPS_LAMBDA

// Some rows to step. While rows[i] is stepped, all of near[i] and the first cache line of far[i]
// are prefetched.
template <typename T>
struct Run {
  int64_t size;
  Operands<T>* rows;
  const Operands<T>* near;
  const Operands<T>* far;
};

// Steps a run of rows. To keep the binary small, this is the only function that is compiled once
// for each rule.
template <typename Rule, typename T>
HWY_NOINLINE void StepRun(const StepConstants<T>& shared_constants, int64_t dim, Run<T> run) {
  // A local copy can stay in registers, since no store to a row can modify it.
  const StepConstants<T> constants = shared_constants;
  // Long rows are prefetched in bursts, or their page walks would not overlap.
  constexpr int64_t kBurst = 4;
  for (int64_t i = 0; i < run.size; ++i) {
    if (dim <= 32) {
      __builtin_prefetch(run.far[i].weights);
    } else if (i % kBurst == 0) {
      for (int64_t j = i; j < std::min(i + kBurst, run.size); ++j) {
        __builtin_prefetch(run.far[j].weights);
      }
    }
    StepRow(Rule{}, constants, dim, run.rows[i], run.near[i]);
  }
}

// Runs one job on one thread. It steps a tile of rows at a time, while the next two tiles are being
// prefetched.
template <typename T>
class Stepper {
 public:
  explicit Stepper(const StepJob& job)
      : job_(job),
        constants_(job.constants.As<T>()),
        tile_rows_(std::clamp<int64_t>(kTileBytes / (job.dim * sizeof(T)), 1, kMaxTileRows)),
        sums_(tile_rows_ * job.dim),
        widened_(job.narrow ? sums_.size() : 0) {
    VisitStepRule(job.rule, [this]<typename Rule>(Rule /*rule*/) {
      step_run_ = StepRun<Rule, T>;
      column_slots_ = Rule::kColumnSlots;
    });
  }

  void StepAll() {
    Tile tiles[3];
    Operands<T>* rows = tiles[0].data();
    Operands<T>* near = tiles[1].data();
    Operands<T>* far = tiles[2].data();
    Locate(0, rows);
    Locate(tile_rows_, near);
    for (int64_t i = 0; i < tile_rows_; ++i) {
      PrefetchRow(reinterpret_cast<char*>(rows[i].weights), job_.dim * SizeOf(job_.row_dtype()));
      __builtin_prefetch(near[i].weights);
    }
    for (int64_t first = 0; first < job_.size(); first += tile_rows_) {
      Locate(first + 2 * tile_rows_, far);
      const Run<T> run = {std::min(tile_rows_, job_.size() - first), rows, near, far};
      const bool repeats = job_.groups.Slice(first, run.size).total() > run.size;
      if (job_.in_order && repeats) {
        StepInOrder(first, run);
      } else {
        if (repeats || job_.scales != nullptr) SumGroups(first, run);
        Step(first, 0, run);
      }
      rows = std::exchange(near, std::exchange(far, rows));
    }
  }

 private:
  static constexpr int64_t kTileBytes = 2048;
  static constexpr int64_t kMaxTileRows = 16;
  using Tile = std::array<Operands<T>, kMaxTileRows>;

  // Fills `tile` with the addresses of the rows from `first` on. Past the end of the job, it
  // repeats the last row.
  HWY_NOINLINE void Locate(int64_t first, Operands<T>* HWY_RESTRICT tile) const {
    for (int64_t i = 0; i < tile_rows_; ++i) {
      const int64_t r = std::min(first + i, job_.size() - 1);
      const int64_t id = job_.rows.ids()[r];
      tile[i] = {job_.rows.layout().template Row<T>(id),
                 {job_.slots[0].template Row<T>(id), job_.slots[1].template Row<T>(id)},
                 job_.gradients.template Row<T>(job_.groups.start(r))};
    }
  }

  // In the methods below, `first` is the position in the job of the run's first row.

  void SumGroups(int64_t first, const Run<T>& run) {
    for (int64_t i = 0; i < run.size; ++i) {
      const int64_t start = job_.groups.start(first + i);
      const int64_t end = job_.groups.start(first + i + 1);
      if (end - start == 1 && job_.scales == nullptr) continue;
      run.rows[i].gradient = SumGradients(job_, start, end, &sums_[i * job_.dim]);
    }
  }

  void StepInOrder(int64_t first, const Run<T>& run) {
    for (int64_t i = 0; i < run.size; ++i) {
      const int64_t start = job_.groups.start(first + i);
      for (int64_t k = 0; k < job_.groups.length(first + i); ++k) {
        run.rows[i].gradient = SumGradients(job_, start + k, start + k + 1, sums_.data());
        Step(first + i, k, {1, run.rows + i, run.near + i, run.far + i});
      }
    }
  }

  void Step(int64_t first, int64_t earlier_steps, const Run<T>& run) {
    if constexpr (std::is_same_v<T, float>) {
      const DType stored = job_.row_dtype();
      if (stored == DType::kFloat16) return StepNarrow<Float16>(first, earlier_steps, run);
      if (stored == DType::kBFloat16) return StepNarrow<BFloat16>(first, earlier_steps, run);
    }
    StepWide(run);
  }

  // The rows are widened into a buffer, stepped there, and rounded back.
  template <typename Half>
  void StepNarrow(int64_t first, int64_t earlier_steps, const Run<T>& run) {
    const int64_t dim = job_.dim;
    Tile wide;
    Tile near;
    for (int64_t i = 0; i < run.size; ++i) {
      wide[i] = run.rows[i];
      near[i] = run.near[i];
      wide[i].weights = near[i].weights = &widened_[i * dim];
      WidenRow(reinterpret_cast<const Half*>(run.rows[i].weights), dim, wide[i].weights);
    }
    StepWide({run.size, wide.data(), near.data(), run.far});
    for (int64_t i = 0; i < run.size; ++i) {
      PrefetchRow(reinterpret_cast<const char*>(run.near[i].weights), dim * sizeof(Half));
      const scalar::RowNoise noise = {Salt(*job_.narrow, first + i),
                                      static_cast<uint32_t>(earlier_steps * dim)};
      RoundRow(wide[i].weights, dim, noise, reinterpret_cast<Half*>(run.rows[i].weights));
    }
  }

  void StepWide(const Run<T>& run) {
    if (!transposes_) return step_run_(constants_, job_.dim, run);
    // Rows too short for a vector are stepped a column at a time, with a row in each lane.
    const int slots = column_slots_;
    T columns[2 + kMaxSlots][kMaxTileRows];
    Operands<T> packed = {columns[0], {columns[2], columns[3]}, columns[1]};
    for (int64_t c = 0; c < job_.dim; ++c) {
      for (int64_t i = 0; i < run.size; ++i) {
        __builtin_prefetch(run.far[i].weights + c);
        __builtin_prefetch(run.near[i].gradient + c);
        columns[0][i] = run.rows[i].weights[c];
        columns[1][i] = run.rows[i].gradient[c];
      }
      for (int k = 0; k < slots; ++k) {
        for (int64_t i = 0; i < run.size; ++i) {
          __builtin_prefetch(run.near[i].slots[k] + c);
          columns[2 + k][i] = run.rows[i].slots[k][c];
        }
      }
      step_run_(constants_, run.size, {1, &packed, &packed, &packed});
      for (int64_t i = 0; i < run.size; ++i) run.rows[i].weights[c] = columns[0][i];
      for (int k = 0; k < slots; ++k) {
        for (int64_t i = 0; i < run.size; ++i) run.rows[i].slots[k][c] = columns[2 + k][i];
      }
    }
  }

  const StepJob& job_;
  const StepConstants<T> constants_;
  const int64_t tile_rows_;
  Buffer<T> sums_;
  Buffer<T> widened_;
  decltype(&StepRun<SgdRule, T>) step_run_;
  int column_slots_ = 0;
  // Whether the rows are too short for a vector, so that StepWide puts one row in each lane.
  const bool transposes_ = std::is_same_v<T, float> && job_.rule != StepRule::kRowwiseAdagrad &&
                           job_.dim < std::min<int64_t>(kLanes<Floats>, 4);
};

}  // namespace

void StepJobs(std::span<const StepJob> jobs) {
  for (const StepJob& job : jobs) {
    if (job.size() == 0 || job.dim == 0) continue;
    job.dtype == DType::kFloat64 ? Stepper<double>(job).StepAll() : Stepper<float>(job).StepAll();
  }
}

}  // namespace sparseops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseops::cpu {

HWY_EXPORT(StepJobs);

void Step(std::span<const StepJob> jobs, Workers& workers) {
  SplitJobs(jobs, workers, HWY_DYNAMIC_DISPATCH(StepJobs));
}

}  // namespace sparseops::cpu
#endif
