// The host side of the optimizers: their settings, their slots, and the constants for each step.
// Their formulas are in kernels/rules/optimizers-inl.h.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/ops/attributes.h"
#include "kernels/rules/optimizers.h"

namespace sparseops {

// Tables raise a smaller `eps` to this, which is about the square root of the smallest float32. It
// stands in for a gradient whose square underflows, and prevents dividing 0 by 0.
inline constexpr double kLeastEps = 0x1p-74;

// The formula and the constants that a StepJob needs for one step.
struct StepPlan {
  StepRule rule;
  StepConstants<double> constants;
};

// Declares one kind of optimizer. The definitions are constant, and live as long as the process.
struct OptimizerDef {
  std::string_view name;
  std::vector<AttributeSpec> settings;
  std::vector<std::string_view> slots;
  // Computes the constants for a step. `step` counts from 1.
  StepPlan (*plan)(const BoundAttributes& settings, double lr, int64_t step);
  bool rowwise = false;       // whether a slot has one number for each row, not for each weight
  std::string_view squares;   // the slot that sums or averages squares, if any
  std::string_view velocity;  // the slot that goes on moving a weight without a gradient, if any
};

absl::StatusOr<const OptimizerDef*> FindOptimizer(std::string_view name);

// An optimizer whose settings have been checked. It is an immutable value, so threads may share it.
// The state of training is in the slots of the rows, not here.
class Optimizer {
 public:
  static absl::StatusOr<Optimizer> Make(std::string_view name, Attributes settings);

  const OptimizerDef& def() const { return *def_; }
  const BoundAttributes& settings() const { return settings_; }

  // Returns a copy in which `overrides` replace the settings of the same names.
  absl::StatusOr<Optimizer> With(Attributes overrides) const;

  // Plans a step exactly as the framework that defines the optimizer takes it. `lr`, if given,
  // replaces the learning rate for this step.
  absl::StatusOr<StepPlan> Plan(int64_t step, std::optional<double> lr = std::nullopt) const;
  // Plans the same step in the form that tables use. That form never divides by zero, and altering
  // a setting does not by itself move a row.
  absl::StatusOr<StepPlan> PlanForTable(int64_t step, std::optional<double> lr) const;

  // Returns how many numbers each slot holds for a row of `dim` weights.
  int64_t SlotWidth(int64_t dim) const { return def_->rowwise ? 1 : dim; }

  // Writes the initial slots, one after the other, for a row that starts from `weights`.
  void StartSlots(std::span<const float> weights, float* slots) const;

  bool operator==(const Optimizer& other) const;

 private:
  Optimizer(const OptimizerDef& def, BoundAttributes settings)
      : def_(&def), settings_(std::move(settings)) {}

  absl::StatusOr<StepPlan> PlanAtRate(int64_t step, std::optional<double> lr) const;

  const OptimizerDef* def_;
  BoundAttributes settings_;
  float initial_accumulator_ = 0;
  std::optional<StepConstants<float>> ftrl_;
};

}  // namespace sparseops
