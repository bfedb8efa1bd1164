// The optimizers: their settings, their slots, and the constants of a step.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/ops/attributes.h"
#include "kernels/rules/optimizers.h"

namespace sparseops {

struct StepPlan {
  StepRule rule;
  StepConstants<double> constants;
};

struct OptimizerDef {
  std::string_view name;
  std::vector<AttributeSpec> settings;
  std::vector<std::string_view> slots;
  // `step` counts from 1.
  absl::StatusOr<StepPlan> (*plan)(const BoundAttributes& settings, double lr, int64_t step);
  bool rowwise = false;  // a slot holds one number a row, not one a weight
};

absl::StatusOr<const OptimizerDef*> FindOptimizer(std::string_view name);

// An optimizer with valid settings.
class Optimizer {
 public:
  static absl::StatusOr<Optimizer> Make(std::string_view name, Attributes settings);

  const OptimizerDef& def() const { return *def_; }
  const BoundAttributes& settings() const { return settings_; }

  // `lr` replaces the optimizer's own for this step.
  absl::StatusOr<StepPlan> Plan(int64_t step, std::optional<double> lr = std::nullopt) const;

  int64_t SlotWidth(int64_t dim) const { return def_->rowwise ? 1 : dim; }

  // Fills in the slots, one after the other, of a row that starts afresh from `weights`.
  void StartSlots(std::span<const float> weights, float* slots) const;

  bool operator==(const Optimizer& other) const;

 private:
  Optimizer(const OptimizerDef& def, BoundAttributes settings)
      : def_(&def), settings_(std::move(settings)) {}

  const OptimizerDef* def_;
  BoundAttributes settings_;
  float initial_accumulator_ = 0;
  std::optional<StepConstants<float>> ftrl_;
};

}  // namespace sparseops
