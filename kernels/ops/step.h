// The one backward pass and optimizer step behind table updates and the sparse_apply ops.
#pragma once

#include <span>

#include "kernels/backend/device.h"
#include "kernels/ops/pool.h"

namespace sparseops {

// Bags, and the gradient of each on the device.
struct BagGradients {
  const BagSet* bags;
  Strided gradients;
};

// For each distinct key, the gradients that reach it, in the order of the input.
class GradientGroups {
 public:
  // The sources, of which there is at least one, share a number type.
  static absl::StatusOr<GradientGroups> Collect(std::span<const BagGradients> sources);

  // In order of first occurrence.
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

// Stream::Step for groups of any length. On an error no row has changed.
absl::Status StepRows(Stream& stream, std::span<const StepJob> jobs);
// The most that StepRows allocates for a float32 job with these groups of gradients.
int64_t StepScratchBytes(Bags groups, int64_t dim);

}  // namespace sparseops
