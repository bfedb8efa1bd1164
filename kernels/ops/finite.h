// Keeps a table's records (rows and their optimizer slots) sound. A record is sound if every number
// in it is finite, no sum of squares is negative, and no velocity is high enough to carry its
// weight out of range.
//
// Checking every record after every step would be slow. Instead, a table tracks bounds on its
// numbers, and BoundSteps proves from them that most updates keep the records sound.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string_view>

#include "kernels/ops/optimizer.h"
#include "kernels/ops/row_format.h"
#include "kernels/ops/step.h"

namespace sparseops {

// Upper bounds on the magnitudes of the weights and velocities in some sound records.
struct Bounds {
  // Returns the bounds for records that may not be sound, such as those that version 0.3.0 stored.
  static Bounds Unknown() { return {INFINITY, INFINITY}; }

  void Include(Bounds other) {
    weight = std::max(weight, other.weight);
    velocity = std::max(velocity, other.velocity);
  }

  double weight = 0;
  double velocity = 0;
};

// These check that one row, or one of its slots, is sound, and return its bounds.
absl::StatusOr<Bounds> CheckRow(std::span<const float> weights);
absl::StatusOr<Bounds> CheckSlot(const OptimizerDef& optimizer, std::string_view slot,
                                 std::span<const float> values);

// Checks the float32 matrix that a user writes to a table. `optimizer` may be null, and `slot` is
// empty if the matrix holds weights.
absl::StatusOr<Bounds> CheckWritten(const Tensor& rows, RowFormat format,
                                    const OptimizerDef* optimizer, std::string_view slot);

// Returns bounds that hold after any number of steps whose gradients are at most `gradient` in
// magnitude. Returns nothing if it cannot prove that the records stay sound, although they still
// may.
std::optional<Bounds> BoundSteps(const StepPlan& plan, int64_t dim, double gradient, Bounds before);

// A step cannot overflow by itself if its gradients, and their products with its learning rate, are
// below this.
inline constexpr double kNoOverflowGradient = 0x1p50;

// Refuses an update that would overflow even on new rows of zeros. A sharded client calls it so
// that no shard gets a part of such an update. The gradients are float32 on the host, and no key's
// sum of them exceeds `largest_sum`.
absl::Status CheckFirstStep(const Optimizer& optimizer, std::optional<double> lr, bool in_order,
                            int64_t dim, std::span<const BagGradients> sources, double largest_sum);

// Returns the start of the error message for a step that would leave the record of `key` unsound.
std::string DescribeRefusedStep(int64_t key);

}  // namespace sparseops
