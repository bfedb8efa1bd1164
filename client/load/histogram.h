#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

namespace sparseops::load {

using Nanos = std::chrono::nanoseconds;
using Seconds = std::chrono::duration<double>;

// Counts durations in buckets that are at most 1/128 as wide as their values.
class Histogram {
 public:
  void Record(Nanos value);
  void Merge(const Histogram& other);

  int64_t count() const { return count_; }
  // These are 0 while it is empty.
  Nanos max() const { return max_; }
  Nanos Mean() const;
  // The top of the bucket at or below which `percent` of the values lie, so never too low.
  Nanos Percentile(double percent) const;

 private:
  std::vector<int64_t> buckets_;
  int64_t count_ = 0;
  Seconds sum_{};
  Nanos max_{};
};

}  // namespace sparseops::load
