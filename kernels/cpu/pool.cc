// The CPU's Pool kernel, which gathers rows and reduces them. It works on a block of columns at a
// time, so that a bag's running result stays in registers, and meanwhile prefetches the rows of
// later bags.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <array>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/prefetch.h"
#include "kernels/cpu/row_queue.h"
#include "kernels/cpu/split.h"
#include "kernels/rules/aligned_layout.h"

HWY_BEFORE_NAMESPACE();
namespace sparseops::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/cpu/vector-inl.h"
#include "kernels/rules/pooling-inl.h"
using scalar::MulAdd;
#include "kernels/cpu/decode-inl.h"
#include "kernels/rules/quantize-inl.h"

// A format says how rows are stored. Its Read returns kLanes<V> values, starting `skipped` columns
// after the address `from`. A Header is whatever else Read needs from the row.
template <typename T>
struct PlainFormat {
  using Number = Widened<T>;
  static constexpr int kBits = 8 * sizeof(T);
  static constexpr bool kVectors = std::is_same_v<Number, float>;
  struct Header {};

  explicit PlainFormat(int64_t /*dim*/) {}
  HWY_INLINE void PrefetchHeader(const char* /*row*/) const {}
  HWY_INLINE Header ReadHeader(const char* /*row*/) const { return {}; }
  template <typename V>
  static HWY_INLINE V Read(const char* from, int64_t skipped, Header /*header*/) {
    return LoadAs<V>(reinterpret_cast<const T*>(from) + skipped);
  }
};

template <int kCodeBits>
struct QuantizedFormat {
  using Number = float;
  static constexpr int kBits = kCodeBits;
  static constexpr bool kVectors = HWY_TARGET <= HWY_AVX2;  // Decode needs a fused MulAdd
  using Header = RowScale;

  explicit QuantizedFormat(int64_t dim) : padded_dim(AlignedLayout(kBits, dim).dim) {}
  HWY_INLINE void PrefetchHeader(const char* row) const {
    __builtin_prefetch(row + QuantizedLayout{kBits, padded_dim}.row_bytes() - 1);
  }
  HWY_INLINE Header ReadHeader(const char* row) const {
    return LoadScale<kBits>(reinterpret_cast<const uint8_t*>(row), padded_dim);
  }
  template <typename V>
  static HWY_INLINE V Read(const char* from, int64_t skipped, Header header) {
    return Decode(LoadCodes<kBits, V>(reinterpret_cast<const uint8_t*>(from), skipped), header);
  }

  int64_t padded_dim;
};

// The inputs and the output of one bag, which is not empty.
template <typename Format>
struct Bag {
  using Number = typename Format::Number;

  Format format;
  const char* const* rows;  // from a RowQueue
  int64_t length;
  const Number* weights;
  const Number* divisor;
  Number* out;
};

// Returns the value that leaves any other unchanged when the rule combines them.
template <typename Rule, typename Number>
constexpr Number Identity() {
  constexpr Number kInfinite = std::numeric_limits<Number>::infinity();
  if (std::is_same_v<Rule, SumRule>) return -Number{0};
  return std::is_same_v<Rule, MaxRule> ? -kInfinite : kInfinite;
}

// Returns `row + offset`, but hides the sum from the compiler, which would otherwise spend a
// register on each constant distance from it.
template <typename T>
HWY_INLINE T* OpaqueOffset(T* row, int64_t offset) {
  row += offset;
  asm("" : "+r"(row));
  return row;
}

// Prefetches bytes `first` to `last` of a row. Their number is more than half of kBytes and at most
// kBytes, so going inwards from both ends covers them and nothing else.
template <int64_t kBytes>
HWY_INLINE void PrefetchBytes(const char* row, int64_t first, int64_t last) {
  constexpr int64_t kLines = (kBytes + kCacheLine - 2) / kCacheLine + 1;
#pragma GCC unroll 8
  for (int64_t i = 0; i < (kLines + 1) / 2; ++i) __builtin_prefetch(row + first + i * kCacheLine);
#pragma GCC unroll 8
  for (int64_t i = kLines / 2 - 1; i >= 0; --i) __builtin_prefetch(row + last - i * kCacheLine);
}

// Prefetches the first cache line of a row far ahead, which starts the walk of the page tables, and
// all the lines of nearer rows. A busy memory system drops prefetches, so it pays to prefetch those
// twice, except in a plain sum of long rows.
template <typename Rule, int64_t kBytes, typename Format>
HWY_INLINE void PrefetchLaterRows(Format format, const char* const* rows, int64_t first,
                                  int64_t last) {
  constexpr bool kPlainSum = std::is_same_v<Rule, SumRule> && Format::kBits >= 32;
  constexpr int64_t kTimes = kPlainSum && kBytes >= 4 * kCacheLine ? 1 : 2;
  constexpr int64_t kStep = kTimes == 2 ? 8 : std::max<int64_t>(48 * kCacheLine / kBytes, 8);
  constexpr int64_t kFar = (kTimes + (kBytes > 2 * kCacheLine ? 1 : 2)) * kStep;
  static_assert(kFar <= RowQueue::kLookahead);
  // If a row takes many instructions, several are prefetched in a burst, or their page walks would
  // not overlap.
  constexpr int64_t kBurst = !kPlainSum && kBytes * 8 / Format::kBits > 64 ? 4 : 1;
  if (reinterpret_cast<uintptr_t>(rows) / sizeof(*rows) % kBurst == 0) {
#pragma GCC unroll 4
    for (int64_t i = kBurst - 1; i >= 0; --i) __builtin_prefetch(rows[kFar - i] + first);
  }
#pragma GCC unroll 2
  for (int64_t ahead = kTimes * kStep; ahead > 0; ahead -= kStep) {
    PrefetchBytes<kBytes>(rows[ahead], first, last);
    format.PrefetchHeader(rows[ahead]);
  }
}

// Reduces two runs of columns over all the rows of a bag. Each run starts at one of `columns` and
// has kCount values of type V. A vector must start on a whole byte.
template <typename Rule, bool kWeighted, typename V, int kCount, typename Format>
HWY_INLINE void ReduceColumns(const Bag<Format>& bag, std::array<int64_t, 2> columns) {
  using Number = typename Format::Number;
  constexpr int64_t kRunBytes = (kCount * kLanes<V> * Format::kBits + 7) / 8;
  const int64_t offsets[] = {columns[0] * Format::kBits >> 3, columns[1] * Format::kBits >> 3};
  const int64_t last_byte = offsets[1] + kRunBytes - 1;
  V result[2 * kCount];
#pragma GCC unroll 16
  for (V& value : result) value = Splat<V>(Identity<Rule, Number>());
  int64_t i = 0;
  do {
    PrefetchLaterRows<Rule, 2 * kRunBytes>(bag.format, bag.rows + i, offsets[0], last_byte);
    const char* const runs[] = {OpaqueOffset(bag.rows[i], offsets[0]),
                                OpaqueOffset(bag.rows[i], offsets[1])};
    const auto header = bag.format.ReadHeader(bag.rows[i]);
#pragma GCC unroll 16
    for (int k = 0; k < 2 * kCount; ++k) {
      const int64_t in_byte = kLanes<V> == 1 && Format::kBits == 4 ? columns[k / kCount] & 1 : 0;
      V x = Format::template Read<V>(runs[k / kCount], in_byte + k % kCount * kLanes<V>, header);
      if constexpr (kWeighted) x = x * Splat<V>(bag.weights[i]);
      result[k] = Rule::Combine(result[k], x);
    }
  } while (++i < bag.length);
  if constexpr (std::is_same_v<Rule, SumRule> && std::is_floating_point_v<Number>) {
    if (bag.divisor != nullptr) {
      const Number divisor = *bag.divisor;
#pragma GCC unroll 16
      for (V& value : result) value = divisor == 0 ? Splat<V>(0) : value / Splat<V>(divisor);
    }
  }
  Number* const outs[] = {OpaqueOffset(bag.out, columns[0]), OpaqueOffset(bag.out, columns[1])};
#pragma GCC unroll 16
  for (int k = 0; k < 2 * kCount; ++k) {
    StoreTo(outs[k / kCount] + k % kCount * kLanes<V>, result[k]);
  }
}

// Reduces every bag of a job. A row is covered by pairs of runs, and the last runs overlap so that
// they end where the row does.
template <typename Rule, bool kWeighted, typename Format, typename V, int kCount>
HWY_NOINLINE void ReduceBags(const PoolJob& shared_job, RowQueue& queue) {
  using Number = typename Format::Number;
  constexpr int64_t kOutputsAhead = 4;
  constexpr int64_t kWidth = sizeof(Number);
  constexpr int64_t kRun = kCount * kLanes<V>;
  constexpr bool kPackedPairs = Format::kBits == 4 && kLanes<V> != 1;
  // A local copy can stay in registers: no store through `out` can change it.
  const PoolJob job = shared_job;
  const Format format(job.dim);
  const auto* weights = static_cast<const Number*>(job.weights);
  const auto* divisors = static_cast<const Number*>(job.divisors);
  const int64_t last_run = (kPackedPairs ? job.dim & ~1 : job.dim) - kRun;
  // The hardware does not prefetch output rows that have gaps between them.
  const bool out_has_gaps = job.out.stride != job.dim * kWidth;
  for (int64_t b = 0; b < job.bags.size(); ++b) {
    const int64_t length = job.bags.length(b);
    const Bag<Format> bag = {.format = format,
                             .rows = queue.Take(length),
                             .length = length,
                             .weights = kWeighted ? weights + job.bags.start(b) : nullptr,
                             .divisor = divisors != nullptr ? divisors + b : nullptr,
                             .out = job.out.Row<Number>(b)};
    if (HWY_UNLIKELY(length == 0)) {
      for (int64_t column = 0; column < job.dim; column += kLanes<V>) {
        StoreTo(bag.out + std::min(column, job.dim - kLanes<V>), Splat<V>(job.fill));
      }
      continue;
    }
    int64_t column = 0;
    int64_t second;
    do {
      second = std::min(column + kRun, last_run);
      if (out_has_gaps) {
        PrefetchBytes<2 * kRun * kWidth>(job.out.Row<char>(b + kOutputsAhead), column * kWidth,
                                         (second + kRun) * kWidth - 1);
      }
      ReduceColumns<Rule, kWeighted, V, kCount>(bag, {column, second});
      column = std::min(column + 2 * kRun, last_run);
    } while (second < last_run);
    if (kPackedPairs && job.dim % 2 != 0) {
      ReduceColumns<Rule, kWeighted, Number, 1>(bag, {job.dim - 1, job.dim - 1});
    }
  }
}

// Reduces bags of consecutive single floats. Here a vector's lanes run along the bag instead of
// along a row.
template <typename Rule>
HWY_NOINLINE void ReduceRuns(const PoolJob& shared_job) {
  const PoolJob job = shared_job;
  constexpr bool kSum = std::is_same_v<Rule, SumRule>;
  constexpr int64_t kN = kLanes<Floats>;
  const hn::DFromV<Floats> d;
  const auto* divisors = static_cast<const float*>(job.divisors);
  const float* next = job.rows.Row<float>(0);
  for (int64_t b = 0; b < job.bags.size(); ++b) {
    const int64_t length = job.bags.length(b);
    const float* x = std::exchange(next, next + length);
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

// Chooses the shortest runs that cover a row in as few passes as the longest runs would. A row is
// fetched fastest in one pass, even if a few of the results then do not fit in registers.
template <typename Rule, bool kWeighted, typename Format, int kCount, int... kLonger>
void PoolVectors(const PoolJob& job, RowQueue& queue) {
  constexpr int64_t kMaxColumns = 128;
  constexpr int64_t kColumns = 2 * kCount * kLanes<Floats>;
  if constexpr (sizeof...(kLonger) > 0 && kColumns < kMaxColumns) {
    const int64_t passes = (job.dim + kMaxColumns - 1) / kMaxColumns;
    if (passes * kColumns < job.dim) {
      return PoolVectors<Rule, kWeighted, Format, kLonger...>(job, queue);
    }
  }
  ReduceBags<Rule, kWeighted, Format, Floats, kCount>(job, queue);
}

// Chooses the widest value type that fits in a row.
template <typename Rule, bool kWeighted, typename Format>
void PoolWidth(const PoolJob& job, RowQueue& queue) {
  if constexpr (Format::kVectors && kLanes<Floats> != 1) {
    if constexpr (std::is_same_v<Format, PlainFormat<float>> && !kWeighted) {
      const bool runs = job.rows.ids() == nullptr && job.rows.layout().stride == sizeof(float);
      if (runs && job.dim == 1) {
        queue.StartAfter(job);
        return ReduceRuns<Rule>(job);
      }
    }
    if (job.dim >= kLanes<Floats>) {
      return PoolVectors<Rule, kWeighted, Format, 1, 2, 3, 4, 6, 8>(job, queue);
    }
    if (job.dim >= 4) return ReduceBags<Rule, kWeighted, Format, FourFloats, 1>(job, queue);
  }
  ReduceBags<Rule, kWeighted, Format, typename Format::Number, 1>(job, queue);
}

template <typename Format>
void PoolFloats(const PoolJob& job, RowQueue& queue) {
  if (job.weights != nullptr) return PoolWidth<SumRule, true, Format>(job, queue);
  VisitReduction(job.reduction,
                 [&](auto rule) { PoolWidth<decltype(rule), false, Format>(job, queue); });
}

void PoolOne(const PoolJob& job, RowQueue& queue) {
  if (job.dim == 0) return queue.StartAfter(job);
  if (job.code_bits == 8) return PoolFloats<QuantizedFormat<8>>(job, queue);
  if (job.code_bits == 4) return PoolFloats<QuantizedFormat<4>>(job, queue);
  VisitDType(job.dtype, [&]<typename T>(T /*type*/) {
    if constexpr (kFloatTypes.contains(kDTypeOf<T>)) {
      PoolFloats<PlainFormat<T>>(job, queue);
    } else if constexpr (kIndexTypes.contains(kDTypeOf<T>)) {
      PoolWidth<SumRule, false, PlainFormat<T>>(job, queue);
    }
  });
}

}  // namespace

void PoolJobs(std::span<const PoolJob> jobs) {
  RowQueue queue(jobs);
  if (!jobs.empty() && jobs.front().rows.ids() != nullptr) {
    const char* const* first_rows = queue.Take(0);
    for (int64_t i = 0; i < RowQueue::kLookahead; ++i) __builtin_prefetch(first_rows[i]);
  }
  for (const PoolJob& job : jobs) PoolOne(job, queue);
}

}  // namespace sparseops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseops::cpu {

HWY_EXPORT(PoolJobs);

void Pool(std::span<const PoolJob> jobs, Workers& workers) {
  SplitJobs(jobs, workers, HWY_DYNAMIC_DISPATCH(PoolJobs));
}

}  // namespace sparseops::cpu
#endif
