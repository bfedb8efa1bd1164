// The CPU's TopK kernel. It reads a list a chunk at a time, collects the values that could still be
// among the best k, and regularly discards all but the best k. For consecutive floats, vectors skip
// the values below a threshold without ranking them.
#include "kernels/rules/top_k.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "kernels/base/buffer.h"
#include "kernels/base/work_scope.h"
#include "kernels/core/sort.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/top_k.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseops::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/cpu/vector-inl.h"

// Returns a threshold that at least k values of `sign * x` reach. It is the k-th largest of the
// maxima of about 2k groups, so few more than k values reach it, unless many are equal.
float FindThreshold(std::span<const float> x, float sign, int64_t k, Buffer<float>& maxima) {
  constexpr int64_t kN = kLanes<Floats>;
  const int64_t groups = (2 * k + kN - 1) / kN * kN;
  if (std::ssize(x) < 2 * groups) return -INFINITY;
  maxima.resize(groups);
  for (int64_t group = 0; group < groups; group += kN) {
    Floats max = Splat<Floats>(-INFINITY);
    for (int64_t i = group; i + kN <= std::ssize(x); i += groups) {
      const Floats value = LoadAs<Floats>(&x[i]) * Splat<Floats>(sign);
      max = IfThenElse(value > max, value, max);
    }
    StoreTo(&maxima[group], max);
  }
  if (groups > 128) {
    std::nth_element(maxima.begin(), maxima.begin() + k - 1, maxima.end(), std::greater());
    return maxima[k - 1];
  }
  // For few groups, comparing every pair is faster, since it has no branch to mispredict.
  Floats threshold = Splat<Floats>(-INFINITY);
  for (int64_t group = 0; group < groups; group += kN) {
    const Floats own = LoadAs<Floats>(&maxima[group]);
    Floats reaching = hn::Zero(kFloats);
    for (const float other : maxima) {
      reaching += hn::IfThenElseZero(Splat<Floats>(other) >= own, Splat<Floats>(1));
    }
    threshold = IfThenElse(reaching >= Splat<Floats>(k), hn::Max(threshold, own), threshold);
  }
  return hn::GetLane(hn::MaxOfLanes(kFloats, threshold));
}

// Writes to `found` the positions where `sign * x` is NaN or reaches `threshold`, and returns how
// many there are. `found` must be as long as `x`.
int64_t FindCandidates(std::span<const float> x, float sign, float threshold, int32_t* found) {
  constexpr int64_t kWord = 64;
  int64_t count = 0;
  int64_t i = 0;
  for (; i + kWord <= std::ssize(x); i += kWord) {
    uint64_t below = 0;
#pragma GCC unroll 8
    for (int64_t j = 0; j < kWord; j += kLanes<Floats>) {
      const auto mask = LoadAs<Floats>(&x[i + j]) * Splat<Floats>(sign) < Splat<Floats>(threshold);
      uint8_t bytes[8] = {};
      hn::StoreMaskBits(kFloats, mask, bytes);
      below |= uint64_t(bytes[0] | bytes[1] << 8) << j;
    }
    for (uint64_t rest = ~below; rest != 0; rest &= rest - 1) {
      found[count++] = static_cast<int32_t>(i + std::countr_zero(rest));
    }
  }
  for (; i < std::ssize(x); ++i) {
    found[count] = static_cast<int32_t>(i);
    count += !(x[i] * sign < threshold);
  }
  return count;
}

}  // namespace
}  // namespace sparseops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseops::cpu {
namespace {

HWY_EXPORT(FindThreshold);
HWY_EXPORT(FindCandidates);

struct Entry {
  uint64_t rank;
  int64_t index;

  // Returns whether this entry comes first in the result.
  bool operator<(const Entry& other) const {
    return rank > other.rank || (rank == other.rank && index < other.index);
  }
};

// Finds the best k values of one list after another, and reuses its buffers. Each thread has its
// own.
class Selector {
 public:
  explicit Selector(const TopKJob& job) : job_(job) {
    // Letting a large vector grow by doubling would briefly take three times the memory.
    if (job.k > kChunk) kept_.reserve(std::min(job.view.length, 2 * job.k + kChunk));
  }

  // Returns the best k entries in order, or none if the call has been interrupted. They are valid
  // until the next call.
  template <typename T>
  std::span<const Entry> Select(const T* x) {
    kept_.clear();
    if constexpr (std::is_same_v<T, float>) {
      job_.view.inner == 1 ? CollectByVectors(x) : Collect(x);
    } else {
      Collect(x);
    }
    if (!stopped_) SortKept();
    return std::span(kept_).first(stopped_ ? 0 : job_.k);
  }

 private:
  static constexpr int64_t kChunk = 16384;  // this many values fit in the cache
  static constexpr size_t kManyEntries = 128;

  static constexpr int64_t kLongRun = 1 << 18;  // this many values take a few milliseconds

  // Checks for an interruption, since a single list may be the whole job. `size` is the amount of
  // work just done or about to be done, and small amounts skip the check.
  bool ShouldStop(int64_t size) {
    return stopped_ = stopped_ || (size >= kLongRun && WorkScope::ShouldStop());
  }

  void Sort(std::span<Entry> run) {
    if (std::ssize(run) < kLongRun) return std::sort(run.begin(), run.end());
    if (ShouldStop(std::ssize(run))) return;
    const size_t half = run.size() / 2;
    std::nth_element(run.begin(), run.begin() + half, run.end());
    Sort(run.first(half));
    Sort(run.subspan(half));
  }

  // First sorts by the ranks alone, or by their leading bits, which is much faster than a full
  // comparison. Then it sorts each run of entries that tied.
  void SortKept() {
    int ignored_bits = 0;
    if (kept_.size() < kManyEntries) {
      std::ranges::sort(kept_, std::greater(), &Entry::rank);
    } else {
      ignored_bits = SortByTwoDigits();
    }
    const auto alike = [=](Entry a, Entry b) { return (a.rank ^ b.rank) >> ignored_bits == 0; };
    auto run = kept_.begin();
    auto checked = run;
    while ((run = std::adjacent_find(run, kept_.end(), alike)) != kept_.end()) {
      const auto end = std::find_if_not(run, kept_.end(), std::bind_front(alike, *run));
      Sort({std::exchange(run, end), end});
      if (ShouldStop(run - checked)) return;
      if (run - checked >= kLongRun) checked = run;
    }
  }

  // Radix-sorts by the highest bits in which the ranks differ, and returns the number of lower bits
  // that it ignored.
  int SortByTwoDigits() {
    uint64_t differing = 0;
    for (const Entry& entry : kept_) differing |= entry.rank ^ kept_[0].rank;
    const int digit_bits = std::min<int>(std::bit_width(kept_.size()) - 1, 12);
    const int ignored_bits =
        std::max<int>(std::bit_width(differing), 2 * digit_bits) - 2 * digit_bits;
    const int64_t buckets = int64_t{1} << digit_bits;
    scratch_.resize(kept_.size());
    for (const int shift : {ignored_bits, ignored_bits + digit_bits}) {
      if (ShouldStop(std::ssize(kept_))) break;
      const Entry* from = kept_.data();
      Entry* to = scratch_.data();
      CountingSort(
          std::ssize(kept_), buckets,
          [=](int64_t i) { return ~from[i].rank >> shift & (buckets - 1); },
          [=](int64_t i, int64_t position) { to[position] = from[i]; });
      kept_.swap(scratch_);
    }
    return ignored_bits;
  }

  // Keeps the best k entries, with the worst of them at the back. There must be at least k.
  void KeepFirstK() {
    std::nth_element(kept_.begin(), kept_.begin() + job_.k - 1, kept_.end());
    kept_.resize(job_.k);
  }

  template <typename T>
  void Collect(const T* x) {
    const int64_t capacity = 2 * job_.k + 16;
    uint64_t threshold = 0;
    for (int64_t start = 0; start < job_.view.length; start += kLongRun) {
      if (ShouldStop(start)) return;
      for (int64_t i = start, end = std::min(start + kLongRun, job_.view.length); i < end; ++i) {
        const uint64_t rank = RankOf(x[i * job_.view.inner], job_.largest);
        if (rank < threshold) continue;
        kept_.push_back({rank, i});
        if (std::ssize(kept_) < capacity) continue;
        KeepFirstK();
        threshold = kept_.back().rank;
      }
    }
    KeepFirstK();
  }

  void CollectByVectors(const float* x) {
    const int64_t length = job_.view.length;
    const float sign = job_.largest ? 1 : -1;
    const std::span head(x, std::min(length, std::max(kChunk, 64 * job_.k)));
    float threshold = HWY_DYNAMIC_DISPATCH(FindThreshold)(head, sign, job_.k, maxima_);
    found_.resize(std::min(length, kChunk));
    for (int64_t start = 0; start < length; start += kChunk) {
      if (ShouldStop(start)) return;
      const std::span chunk(x + start, std::min(kChunk, length - start));
      const int64_t count =
          HWY_DYNAMIC_DISPATCH(FindCandidates)(chunk, sign, threshold, found_.data());
      kept_.resize(kept_.size() + count);
      std::transform(found_.begin(), found_.begin() + count, kept_.end() - count, [&](int32_t i) {
        return Entry{RankOf(chunk[i], job_.largest), start + i};
      });
      if (std::ssize(kept_) < 2 * job_.k) continue;
      KeepFirstK();
      threshold = sign * x[kept_.back().index];
    }
    // A client may have rewritten its shared memory since the threshold was found, which can leave
    // too few candidates.
    if (std::ssize(kept_) < job_.k) Collect(x);
  }

  const TopKJob& job_;
  bool stopped_ = false;
  Buffer<Entry> kept_;
  Buffer<Entry> scratch_;
  Buffer<float> maxima_;
  Buffer<int32_t> found_;
};

template <typename T>
void SelectLists(const TopKJob& job, int64_t begin, int64_t end) {
  const auto [outer, length, inner] = job.view;
  Selector selector(job);
  for (int64_t list = begin; list < end; ++list) {
    const T* x = static_cast<const T*>(job.x) + list / inner * length * inner + list % inner;
    int64_t place = list / inner * job.k * inner + list % inner;
    for (const Entry& entry : selector.Select(x)) {
      static_cast<T*>(job.values)[place] = x[entry.index * inner];
      job.indices[place] = entry.index;
      place += inner;
    }
  }
}

}  // namespace

void TopK(const TopKJob& job, Workers& workers) {
  if (job.k == 0) return;
  const int64_t lists = job.view.outer * job.view.inner;
  const int64_t bytes = lists * job.view.length * SizeOf(job.dtype);
  workers.ParallelFor(lists, bytes, [&](int64_t begin, int64_t end) {
    VisitDType(job.dtype, [&]<typename T>(T) {
      if constexpr (kNumberTypes.contains(kDTypeOf<T>)) SelectLists<T>(job, begin, end);
    });
  });
}

}  // namespace sparseops::cpu
#endif
