#include "kernels/ops/finite.h"

#include <cfloat>

#include "kernels/core/magnitude.h"

namespace sparseops {
namespace {

// The proofs in BoundSteps rely on rounding. Adding less than 2^103 to a finite float32 leaves it
// finite. More generally, adding less than B / 2^25 cannot take it past a power of two B. So an
// accumulator needs no bound, and the other bounds do not grow from one step to the next.
constexpr double kHarmless = 0x1p100;

// This is also the smallest gradient whose square overflows, so no accepted gradient takes Adam's
// velocity past it.
constexpr double kMaxVelocity = 0x1p64;

double PowerOfTwoFrom(double x) { return std::exp2(std::ceil(std::log2(x))); }

bool AreHarmless(std::initializer_list<double> magnitudes) {
  return std::ranges::all_of(magnitudes, [](double x) { return x <= kHarmless; });
}

bool HasNegative(std::span<const float> values) {
  int found = 0;  // without a branch, the loop vectorises
  for (const float value : values) found |= static_cast<int>(value < 0);
  return found != 0;
}

// Steps a row and then its slots, which lie one after the other in `record`.
template <typename Rule>
void StepRecord(const StepConstants<float>& constants, std::span<const float> gradient,
                std::span<float> record) {
  const size_t dim = gradient.size();
  if constexpr (std::is_same_v<Rule, scalar::RowwiseAdagradRule>) {
    float squares = 0;
    for (size_t i = 0; i < dim; ++i) squares += Rule::Square(constants, gradient[i], record[i]);
    const float rate = Rule::Rate(constants, squares / static_cast<float>(dim), record[dim]);
    for (size_t i = 0; i < dim; ++i) Rule::Step(constants, rate, gradient[i], record[i]);
  } else {
    for (size_t i = 0; i < dim; ++i) {
      float slots[kMaxSlots];
      for (int s = 0; s < Rule::kColumnSlots; ++s) slots[s] = record[(s + 1) * dim + i];
      Rule::Step(constants, gradient[i], record[i], slots);
      for (int s = 0; s < Rule::kColumnSlots; ++s) record[(s + 1) * dim + i] = slots[s];
    }
  }
}

// Returns an error that names the first bad value. There must be one.
absl::Status RefuseFirst(std::span<const float> values, bool (*is_bad)(float),
                         std::string_view why) {
  const auto bad = std::ranges::find_if(values, is_bad);
  return Invalid("column ", bad - values.begin(), " is ", *bad, ", ", why);
}

absl::StatusOr<Bounds> CheckSlotValues(const OptimizerDef& optimizer, std::string_view slot,
                                       std::span<const float> values) {
  const float bound = BoundMagnitude(values);
  if (std::isinf(bound)) return CheckRow(values);
  if (slot == optimizer.squares && HasNegative(values)) {
    return RefuseFirst(
        values, [](float x) { return x < 0; }, "but a sum of squares cannot be negative");
  }
  if (slot != optimizer.velocity) return Bounds();
  if (bound < kMaxVelocity) return Bounds{.velocity = bound};
  return RefuseFirst(
      values, [](float x) { return std::abs(x) >= kMaxVelocity; },
      "but a velocity must be less than 2^64 in magnitude");
}

}  // namespace

absl::StatusOr<Bounds> CheckRow(std::span<const float> weights) {
  const float bound = BoundMagnitude(weights);
  if (std::isfinite(bound)) return Bounds{.weight = bound};
  return RefuseFirst(
      weights, [](float x) { return !std::isfinite(x); }, "which is not finite");
}

absl::StatusOr<Bounds> CheckSlot(const OptimizerDef& optimizer, std::string_view slot,
                                 std::span<const float> values) {
  const absl::StatusOr<Bounds> bounds = CheckSlotValues(optimizer, slot, values);
  return bounds.ok() ? bounds : Within(Cat("slot ", slot), bounds.status());
}

absl::StatusOr<Bounds> CheckWritten(const Tensor& rows, RowFormat format,
                                    const OptimizerDef* optimizer, std::string_view slot) {
  const auto values = rows.span<const float>();
  const float bound = BoundMagnitude(values);
  if (std::isinf(bound)) RETURN_IF_ERROR(CheckFinite("rows", rows));
  const bool of_slot = optimizer != nullptr && !slot.empty();
  // The highest code of an int8 row can stand for a little more than the row's largest value.
  const bool may_round_up = format == RowFormat::kInt8 && bound > FLT_MAX / 4;
  if (!of_slot && !may_round_up) return Bounds{.weight = bound};

  const int64_t width = rows.dim(1);
  Buffer<std::byte> encoded(RowBytes(format, width));
  Buffer<float> decoded(width);
  const auto check = [&](std::span<const float> row) -> absl::StatusOr<Bounds> {
    if (of_slot) return CheckSlot(*optimizer, slot, row);
    RETURN_IF_ERROR(EncodeRow(format, row, encoded.data()));
    DecodeRow(format, encoded.data(), decoded);
    return Within("as int8", CheckRow(decoded));
  };
  Bounds all;
  for (int64_t i = 0; i < rows.dim(0); ++i) {
    const absl::StatusOr<Bounds> bounds = check(values.subspan(i * width, width));
    if (!bounds.ok()) return Within(Cat("rows[", i, "]"), bounds.status());
    all.Include(*bounds);
  }
  return all;
}

std::optional<Bounds> BoundSteps(const StepPlan& plan, int64_t dim, double gradient,
                                 Bounds before) {
  if (std::isinf(before.weight)) return std::nullopt;
  const StepConstants<double> c = plan.constants.As<float>().As<double>();
  const double descent = c.lr * gradient;
  const double square = gradient * gradient;
  Bounds after = {.weight = FLT_MAX, .velocity = before.velocity};
  bool proven = false;
  switch (plan.rule) {
    case StepRule::kSgd:
      proven = AreHarmless({gradient, descent});
      break;
    case StepRule::kMomentum:
    case StepRule::kNesterov:
      after.velocity = PowerOfTwoFrom(std::max(before.velocity, descent * 0x1p26));
      proven = c.momentum <= 1 && AreHarmless({gradient});
      break;
    case StepRule::kAdagrad:  // a weight moves by at most 2 * lr
      proven = c.eps >= kLeastEps && AreHarmless({square, descent, c.lr});
      break;
    case StepRule::kRowwiseAdagrad: {
      // If a weight's decay term is at least twice the gradient, the weight grows by at most 2 * lr
      // * sqrt(dim). For a smaller weight the two may cancel, and the rate may then be as high as
      // lr / eps.
      const double decay = c.weight_decay;
      const double rate = c.lr / std::max(c.eps, kLeastEps);
      const double cancelled = decay > 0 ? 4 * gradient * (1 / decay + rate) : 0;
      after.weight =
          PowerOfTwoFrom(std::max({before.weight, c.lr * std::sqrt(dim) * 0x1p28, cancelled}));
      const double decayed = gradient + decay * after.weight;
      proven = c.eps >= kLeastEps && AreHarmless({decayed * decayed * static_cast<double>(dim),
                                                  rate, rate * decay, after.weight});
      break;
    }
    case StepRule::kAdam:
      after.velocity = std::max(before.velocity, 2 * gradient);
      proven =
          c.eps >= kLeastEps && AreHarmless({square, std::max(c.lr, 1.0) * after.velocity / c.eps});
      break;
    case StepRule::kIncrementalFtrl:
      // The divisor is at least 2^-149 and the lesser of 1 and g^2 / 2, so a weight grows by at
      // most 2^76 times the rate. Shrinkage adds a term that only the accumulator bounds.
      proven = c.power <= 1 && c.shrinkage == 0 &&
               AreHarmless({square, c.lr * c.grad_scale * 0x1p76, c.threshold});
      break;
    case StepRule::kFtrl:
      break;
  }
  return proven && after.velocity < kMaxVelocity ? std::optional(after) : std::nullopt;
}

absl::Status CheckFirstStep(const Optimizer& optimizer, std::optional<double> lr, bool in_order,
                            int64_t dim, std::span<const BagGradients> sources,
                            double largest_sum) {
  ASSIGN_OR_RETURN(const StepPlan plan, optimizer.PlanForTable(1, lr));
  if (BoundSteps(plan, dim, largest_sum, {})) return absl::OkStatus();
  const StepConstants<float> constants = plan.constants.As<float>();
  const auto step = scalar::VisitStepRule(
      plan.rule, []<typename Rule>(Rule /*rule*/) { return &StepRecord<Rule>; });
  ASSIGN_OR_RETURN(const GradientGroups groups, GradientGroups::Collect(sources));
  const auto* scales = static_cast<const float*>(groups.scales());
  std::vector<float> sum(dim);
  const OptimizerDef& def = optimizer.def();
  const size_t width = optimizer.SlotWidth(dim);
  std::vector<float> record(dim + width * def.slots.size());
  const std::span<const float> weights(record.data(), dim);
  for (int64_t row = 0; row < groups.groups().size(); ++row) {
    std::ranges::fill(record, 0);
    optimizer.StartSlots(weights, record.data() + dim);
    const int64_t end = groups.groups().start(row + 1);
    for (int64_t i = groups.groups().start(row); i < end; ++i) {
      const float* gradient = groups.gradients().Row<float>(i);
      for (int64_t k = 0; k < dim; ++k) sum[k] += gradient[k] * (scales != nullptr ? scales[i] : 1);
      if (!in_order && i + 1 < end) continue;
      step(constants, sum, record);
      std::ranges::fill(sum, 0);
    }
    absl::Status status = CheckRow(weights).status();
    for (size_t s = 0; s < def.slots.size(); ++s) {
      status.Update(CheckSlot(def, def.slots[s], {&record[dim + s * width], width}).status());
    }
    if (!status.ok()) return Within(DescribeRefusedStep(groups.keys()[row]), status);
  }
  return absl::OkStatus();
}

std::string DescribeRefusedStep(int64_t key) {
  return Cat("the step would ruin the row of key ", key);
}

}  // namespace sparseops
