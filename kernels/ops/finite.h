// Keeping a table's records sound: every number is finite, no sum of squares is negative, and no
// velocity is so high that it would carry its weight out of range.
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

// Upper bounds on the magnitudes in some records, all of which are sound.
struct Bounds {
  // For records that may not be sound, such as those that version 0.3.0 stored.
  static Bounds Unknown() { return {INFINITY, INFINITY}; }

  void Include(Bounds other) {
    weight = std::max(weight, other.weight);
    velocity = std::max(velocity, other.velocity);
  }

  double weight = 0;
  double velocity = 0;
};

// Checks the numbers of one row, or of one of its slots.
absl::StatusOr<Bounds> CheckRow(std::span<const float> weights);
absl::StatusOr<Bounds> CheckSlot(const OptimizerDef& optimizer, std::string_view slot,
                                 std::span<const float> values);

// Checks the float32 matrix of a write. `optimizer` may be null, and `slot` is empty for weights.
absl::StatusOr<Bounds> CheckWritten(const Tensor& rows, RowFormat format,
                                    const OptimizerDef* optimizer, std::string_view slot);

// Bounds that hold after any number of steps, with gradients of at most this magnitude. Without a
// value, the steps could not be proven to leave the records sound, although they may.
std::optional<Bounds> BoundSteps(const StepPlan& plan, int64_t dim, double gradient, Bounds before);

// While the gradients of one step, and their products with its rate, are below this, the step does
// not overflow by itself.
inline constexpr double kSafeGradient = 0x1p50;

// Refuses an update that overflows even on new rows of zeros, so that a client sends no part of it
// to any shard. The gradients are float32 on the host, and no key's sum exceeds `largest_sum`.
absl::Status CheckFirstStep(const Optimizer& optimizer, std::optional<double> lr, bool in_order,
                            int64_t dim, std::span<const BagGradients> sources, double largest_sum);

// What the error for a refused step starts with.
std::string DescribeRefusedStep(int64_t key);

}  // namespace sparseops
