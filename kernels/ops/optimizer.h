// The optimizers: their settings, their slots, and the constants of a step.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/ops/attributes.h"
#include "kernels/rules/optimizers.h"

namespace sparseops {

// A table takes a smaller `eps` as this, which is about the root of the least float32. It stands in
// for a gradient whose square is too small to hold, and it keeps 0 from being divided by 0.
inline constexpr double kLeastEps = 0x1p-74;

struct StepPlan {
  StepRule rule;
  StepConstants<double> constants;
};

struct OptimizerDef {
  std::string_view name;
  std::vector<AttributeSpec> settings;
  std::vector<std::string_view> slots;
  // `step` counts from 1.
  StepPlan (*plan)(const BoundAttributes& settings, double lr, int64_t step);
  bool rowwise = false;       // a slot holds one number a row, not one a weight
  std::string_view squares;   // the slot that sums or averages squares, if any
  std::string_view velocity;  // the slot that goes on moving a weight without a gradient, if any
};

absl::StatusOr<const OptimizerDef*> FindOptimizer(std::string_view name);

// An optimizer's kind and some of its settings, not yet checked.
struct OptimizerSettings {
  std::string name;
  Attributes settings;
};

// An optimizer with valid settings.
class Optimizer {
 public:
  static absl::StatusOr<Optimizer> Make(std::string_view name, Attributes settings);

  const OptimizerDef& def() const { return *def_; }
  const BoundAttributes& settings() const { return settings_; }

  // The same optimizer with these settings in place of its own. The others stay.
  absl::StatusOr<Optimizer> With(Attributes overrides) const;

  // A step exactly as the optimizer's framework takes it. `lr` replaces its own for this step.
  absl::StatusOr<StepPlan> Plan(int64_t step, std::optional<double> lr = std::nullopt) const;
  // The same step in a form that never divides by zero, and in which no setting moves a row.
  absl::StatusOr<StepPlan> PlanForTable(int64_t step, std::optional<double> lr) const;

  int64_t SlotWidth(int64_t dim) const { return def_->rowwise ? 1 : dim; }

  // Fills in the slots, one after the other, of a row that starts afresh from `weights`.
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
