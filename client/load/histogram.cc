#include "client/load/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace sparseops::load {
namespace {

// A value's bucket is chosen by its leading one and this many bits after it.
constexpr int kBits = 7;

size_t BucketOf(uint64_t value) {
  const int dropped = std::max(0, static_cast<int>(std::bit_width(value)) - kBits - 1);
  return (static_cast<size_t>(dropped) << kBits) + (value >> dropped);
}

Nanos UpperBoundOf(size_t bucket) {
  const size_t dropped = std::max<size_t>(bucket >> kBits, 1) - 1;
  return Nanos(((bucket - (dropped << kBits) + 1) << dropped) - 1);
}

}  // namespace

void Histogram::Observe(Nanos value) {
  const size_t bucket = BucketOf(std::max(value, Nanos(0)).count());
  if (bucket >= buckets_.size()) buckets_.resize(bucket + 1);
  ++buckets_[bucket];
  ++count_;
  sum_ += value;
  max_ = std::max(max_, value);
}

void Histogram::Merge(const Histogram& other) {
  buckets_.resize(std::max(buckets_.size(), other.buckets_.size()));
  for (size_t i = 0; i < other.buckets_.size(); ++i) buckets_[i] += other.buckets_[i];
  count_ += other.count_;
  sum_ += other.sum_;
  max_ = std::max(max_, other.max_);
}

Nanos Histogram::Mean() const {
  return count_ == 0 ? Nanos(0) : std::chrono::round<Nanos>(sum_ / count_);
}

Nanos Histogram::Percentile(double percent) const {
  // The rank is computed in integers, since in floating point 99.9% of 1000 rounds up to 1000.
  constexpr int64_t kMillion = 1'000'000;
  const int64_t millionths = std::llround(percent / 100 * kMillion);
  int64_t left = std::max<int64_t>(1, (count_ * millionths + kMillion - 1) / kMillion);
  for (size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    if ((left -= buckets_[bucket]) <= 0) return std::min(UpperBoundOf(bucket), max_);
  }
  return max_;
}

}  // namespace sparseops::load
