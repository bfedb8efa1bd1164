// Divides a flat list into bags, which are consecutive runs of its entries. Users' lengths and
// offsets are checked on the way in, so kernels can trust these types.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/base/buffer.h"
#include "kernels/core/tensor.h"

namespace sparseops {

// A read-only view of consecutive bags of an Offsets, which must outlive it. Positions count from
// the start of the view's first bag.
class Bags {
 public:
  Bags() = default;

  int64_t size() const { return static_cast<int64_t>(offsets_.size()) - 1; }
  // Bag b holds the positions [start(b), start(b + 1)).
  int64_t start(int64_t bag) const { return offsets_[bag] - origin(); }
  int64_t length(int64_t bag) const { return offsets_[bag + 1] - offsets_[bag]; }
  int64_t total() const { return start(size()); }
  int64_t Longest() const;

  // Returns the position in the whole list at which the first bag starts.
  int64_t origin() const { return offsets_[0]; }
  // Returns the size() + 1 boundaries of the bags, as positions in the whole list.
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

// The size of the list that is being divided, and its name for error messages.
struct ListSize {
  std::string_view name;
  int64_t size;
};

// Owns the boundaries of some bags, which never decrease. It is immutable, so threads may share it.
// Moving it keeps its Bags valid.
//
// The factories that can fail take a 1-D host tensor of int32 or int64, and its name for error
// messages.
class Offsets {
 public:
  Offsets() = default;

  // Takes the length of each bag. The lengths must add up to the size of the list.
  static absl::StatusOr<Offsets> FromLengths(std::string_view name, const Tensor& lengths,
                                             ListSize list);
  // Takes one more entry than there are bags. The first must be 0, and the last must be the size of
  // the list.
  static absl::StatusOr<Offsets> FromBoundaries(std::string_view name, const Tensor& boundaries,
                                                ListSize list);
  // Takes the start of each bag. The first must be 0, and the last bag runs to the end of the list.
  static absl::StatusOr<Offsets> FromStarts(std::string_view name, const Tensor& starts,
                                            ListSize list);
  // Takes boundaries that count in units of `scale` entries, where `scale` >= 0. The bags need not
  // reach either end of the list.
  static absl::StatusOr<Offsets> FromScaledBoundaries(std::string_view name,
                                                      const Tensor& boundaries, int64_t scale,
                                                      ListSize list);
  // Makes `bags` bags of equal length.
  static Offsets Uniform(int64_t bags, int64_t length);
  // Takes lengths that the program computed itself, and does not check them.
  static Offsets FromCounts(std::span<const int64_t> counts);
  // Takes the result of CountingSort, and makes a bag of each bucket.
  static Offsets FromBuckets(Buffer<int64_t> starts) { return Offsets(std::move(starts)); }

  Bags bags() const& { return values_.empty() ? Bags() : Bags(values_); }
  Bags bags() && = delete;

 private:
  explicit Offsets(Buffer<int64_t> values) : values_(std::move(values)) {}

  Buffer<int64_t> values_;
};

}  // namespace sparseops
