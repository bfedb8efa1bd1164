// How a flat list is cut into bags. The types cannot hold a cut that runs backwards.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/base/buffer.h"
#include "kernels/core/tensor.h"

namespace sparseops {

// A run of consecutive bags, borrowed from an Offsets. Positions count from the run's start.
class Bags {
 public:
  Bags() = default;

  int64_t size() const { return static_cast<int64_t>(offsets_.size()) - 1; }
  // Bag b is [start(b), start(b + 1)).
  int64_t start(int64_t bag) const { return offsets_[bag] - origin(); }
  int64_t length(int64_t bag) const { return offsets_[bag + 1] - offsets_[bag]; }
  int64_t total() const { return start(size()); }
  int64_t Longest() const;

  // Where the run starts in the whole list.
  int64_t origin() const { return offsets_[0]; }
  // size() + 1 positions in the whole list.
  std::span<const int64_t> offsets() const { return offsets_; }

  Bags Slice(int64_t first, int64_t count) const {
    return Bags(offsets_.subspan(first, count + 1));
  }

 private:
  friend class Offsets;
  static constexpr int64_t kNoBags[] = {0};
  explicit Bags(std::span<const int64_t> offsets) : offsets_(offsets) {}

  std::span<const int64_t> offsets_ = kNoBags;
};

// The list being cut, for checks and their errors.
struct ListSize {
  std::string_view name;
  int64_t size;
};

// The factories take 1-D int32 or int64 host tensors, named for errors.
class Offsets {
 public:
  Offsets() = default;

  static absl::StatusOr<Offsets> FromLengths(std::string_view name, const Tensor& lengths,
                                             ListSize list);
  // One more entry than bags: the first is 0 and the last is the size of the list.
  static absl::StatusOr<Offsets> FromBoundaries(std::string_view name, const Tensor& boundaries,
                                                ListSize list);
  // An entry a bag: the first is 0 and the last bag runs to the end of the list.
  static absl::StatusOr<Offsets> FromStarts(std::string_view name, const Tensor& starts,
                                            ListSize list);
  // Boundaries in units of `scale` >= 0 entries, which may leave out both ends of the list.
  static absl::StatusOr<Offsets> FromScaledBoundaries(std::string_view name,
                                                      const Tensor& boundaries, int64_t scale,
                                                      ListSize list);
  static Offsets Uniform(int64_t bags, int64_t length);
  // From counts that the program itself made.
  static Offsets FromCounts(std::span<const int64_t> counts);
  // From what CountingSort returns.
  static Offsets FromBuckets(Buffer<int64_t> starts) { return Offsets(std::move(starts)); }

  Bags bags() const& { return values_.empty() ? Bags() : Bags(values_); }
  Bags bags() && = delete;

 private:
  explicit Offsets(Buffer<int64_t> values) : values_(std::move(values)) {}

  Buffer<int64_t> values_;
};

}  // namespace sparseops
