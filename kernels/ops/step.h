// The host side of the backward pass and the optimizer step, which table updates and the
// sparse_apply ops share.
#pragma once

#include <span>

#include "kernels/backend/device.h"
#include "kernels/ops/pool.h"

namespace sparseops {

// Some bags, and one row of gradient for each of them on the device. It owns neither.
struct BagGradients {
  const BagSet* bags;
  Strided gradients;
};

// Groups gradients by key: for each distinct key, it lists the gradients of the bags that contain
// the key, in the order of the input. It is immutable. It holds the addresses of the gradients,
// which must outlive it.
class GradientGroups {
 public:
  // There must be at least one source, and all must have the same BagSet::number().
  static absl::StatusOr<GradientGroups> Collect(std::span<const BagGradients> sources);

  // Returns the distinct keys, in order of first occurrence.
  std::span<const int64_t> keys() const { return keys_; }
  Bags groups() const { return offsets_.bags(); }
  RowList gradients() const { return RowList::At(addresses_); }
  const void* scales() const { return scales_.empty() ? nullptr : scales_.data(); }

 private:
  GradientGroups() = default;

  template <typename T>
  void Place(std::span<const BagGradients> sources, std::span<const uint32_t> group_of_key,
             std::span<int64_t> next_position);

  Buffer<int64_t> keys_;
  Offsets offsets_;
  Buffer<int64_t> addresses_;
  Buffer<std::byte> scales_;
};

// Like Stream::Step, but for groups of any length. If it fails, no row has been modified.
absl::Status StepRows(Stream& stream, std::span<const StepJob> jobs);
// Returns an upper bound on the memory that StepRows allocates for a float32 job with these groups.
int64_t StepScratchBytes(Bags groups, int64_t dim);

}  // namespace sparseops
