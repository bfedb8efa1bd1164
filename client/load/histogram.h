#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

namespace sparseops::load {

using Nanos = std::chrono::nanoseconds;
using Seconds = std::chrono::duration<double>;

// Counts durations in buckets that are at most 1/128 as wide as their values, so that percentiles
// are accurate to 0.8%. It is not thread-safe: each thread fills its own, and they are merged.
class Histogram {
 public:
  void Observe(Nanos value);
  void Merge(const Histogram& other);

  int64_t count() const { return count_; }
  // The next three return 0 for an empty histogram.
  Nanos max() const { return max_; }
  Nanos Mean() const;
  // Returns the upper bound of the percentile's bucket, so the result is never too low.
  Nanos Percentile(double percent) const;

 private:
  std::vector<int64_t> buckets_;
  int64_t count_ = 0;
  Seconds sum_{};
  Nanos max_{};
};

}  // namespace sparseops::load
