#include "kernels/ops/optimizer.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace sparseops {
namespace {

StepPlan PlanSgd(const BoundAttributes& /*settings*/, double lr, int64_t /*step*/) {
  return StepPlan{StepRule::kSgd, {.lr = lr}};
}

StepPlan PlanMomentum(const BoundAttributes& settings, double lr, int64_t /*step*/) {
  return StepPlan{settings.Bool("nesterov") ? StepRule::kNesterov : StepRule::kMomentum,
                  {.lr = lr, .momentum = settings.Float("momentum")}};
}

StepPlan PlanAdagrad(const BoundAttributes& settings, double lr, int64_t /*step*/) {
  return StepPlan{StepRule::kAdagrad, {.lr = lr, .eps = settings.Float("eps")}};
}

StepPlan PlanRowwiseAdagrad(const BoundAttributes& settings, double lr, int64_t /*step*/) {
  return StepPlan{
      StepRule::kRowwiseAdagrad,
      {.lr = lr, .eps = settings.Float("eps"), .weight_decay = settings.Float("weight_decay")}};
}

StepPlan PlanAdam(const BoundAttributes& settings, double lr, int64_t step) {
  const double beta1 = settings.Float("beta1");
  const double beta2 = settings.Float("beta2");
  const double correction = std::sqrt(1 - std::pow(beta2, step)) / (1 - std::pow(beta1, step));
  return StepPlan{StepRule::kAdam,
                  {.lr = lr * correction,
                   .eps = settings.Float("eps"),
                   .m_rate = 1 - beta1,
                   .v_rate = 1 - beta2}};
}

StepPlan PlanFtrl(const BoundAttributes& settings, double lr, int64_t /*step*/) {
  const bool multiply = settings.Bool("multiply_linear_by_lr");
  const double grad_scale = multiply ? lr : 1;
  const double accum_scale = multiply ? 1 : lr >= FLT_MIN ? 1 / lr : 0;
  return StepPlan{
      StepRule::kFtrl,
      {.lr = multiply ? 1 : lr,
       .eps = std::min<double>(settings.Float("beta") + 2 * settings.Float("l2") * lr, FLT_MAX),
       .power = -settings.Float("lr_power"),
       .shrinkage = 2 * settings.Float("l2_shrinkage"),
       .grad_scale = grad_scale,
       .accum_scale = accum_scale,
       .threshold = settings.Float("l1") * grad_scale,
       .quadratic = 2 * settings.Float("l2") * grad_scale + settings.Float("beta") * accum_scale}};
}

AttributeSpec Number(std::string_view name, std::optional<Attribute> default_value,
                     Range range = Range::kNonNegative) {
  return {name, AttributeType::kFloat, std::move(default_value), range};
}

AttributeSpec Flag(std::string_view name) { return {name, AttributeType::kBool, false}; }

std::span<const OptimizerDef> AllOptimizers() {
  static const auto* const defs = [] {
    const AttributeSpec lr = Number("lr", std::nullopt);
    return new std::vector<OptimizerDef>{
        {.name = "sgd", .settings = {lr}, .plan = PlanSgd},
        {.name = "momentum",
         .settings = {lr, Number("momentum", std::nullopt), Flag("nesterov")},
         .slots = {"accum"},
         .plan = PlanMomentum,
         .velocity = "accum"},
        {.name = "adagrad",
         .settings = {lr, Number("eps", 1e-10), Number("initial_accumulator", 0.0)},
         .slots = {"accum"},
         .plan = PlanAdagrad,
         .squares = "accum"},
        {.name = "rowwise_adagrad",
         .settings = {lr, Number("eps", 1e-8), Number("weight_decay", 0.0)},
         .slots = {"accum"},
         .plan = PlanRowwiseAdagrad,
         .rowwise = true,
         .squares = "accum"},
        {.name = "adam",
         .settings = {lr, Number("beta1", 0.9, Range::kFraction),
                      Number("beta2", 0.999, Range::kFraction), Number("eps", 1e-8)},
         .slots = {"m", "v"},
         .plan = PlanAdam,
         .squares = "v",
         .velocity = "m"},
        {.name = "ftrl",
         .settings = {lr, Number("l1", 0.0), Number("l2", 0.0), Number("l2_shrinkage", 0.0),
                      Number("lr_power", -0.5, Range::kNonPositive), Number("beta", 0.0),
                      Number("initial_accumulator", 0.1), Flag("multiply_linear_by_lr")},
         .slots = {"accum", "linear"},
         .plan = PlanFtrl,
         .squares = "accum"},
    };
  }();
  return *defs;
}

// Steps are taken in float32, where a larger number would be infinity.
absl::Status CheckFitsFloat(std::string_view name, double value) {
  if (std::abs(value) <= FLT_MAX) return absl::OkStatus();
  return Invalid(name, " = ", value, " is too large for float32");
}

constexpr std::string_view kProduct = "a product of lr and the other settings";

}  // namespace

absl::StatusOr<const OptimizerDef*> FindOptimizer(std::string_view name) {
  const auto defs = AllOptimizers();
  const auto def = std::ranges::find(defs, name, &OptimizerDef::name);
  if (def != defs.end()) return &*def;
  return Invalid("unknown optimizer ", Quoted(name), "; known: ", ListNames(defs));
}

absl::StatusOr<Optimizer> Optimizer::Make(std::string_view name, Attributes settings) {
  ASSIGN_OR_RETURN(const OptimizerDef* def, FindOptimizer(name));
  ASSIGN_OR_RETURN(BoundAttributes bound,
                   BoundAttributes::Bind(def->settings, std::move(settings)));
  for (const AttributeSpec& spec : def->settings) {
    if (spec.type != AttributeType::kFloat) continue;
    RETURN_IF_ERROR(CheckFitsFloat(spec.name, bound.Float(spec.name)));
  }
  Optimizer optimizer(*def, std::move(bound));
  ASSIGN_OR_RETURN(const StepPlan plan, optimizer.PlanForTable(1, std::nullopt));
  if (plan.rule == StepRule::kIncrementalFtrl) optimizer.ftrl_ = plan.constants.As<float>();
  if (optimizer.settings_.Has("initial_accumulator")) {
    optimizer.initial_accumulator_ =
        static_cast<float>(optimizer.settings_.Float("initial_accumulator"));
  }
  return optimizer;
}

absl::StatusOr<Optimizer> Optimizer::With(Attributes overrides) const {
  overrides.insert(settings_.values().begin(), settings_.values().end());
  return Make(def_->name, std::move(overrides));
}

absl::StatusOr<StepPlan> Optimizer::PlanAtRate(int64_t step, std::optional<double> lr) const {
  if (lr && !(*lr >= 0 && *lr <= FLT_MAX)) {
    return Invalid("lr = ", *lr, ", but must be finite and 0 or more");
  }
  const StepPlan plan = def_->plan(settings_, lr ? *lr : settings_.Float("lr"), step);
  const StepConstants<double>& c = plan.constants;
  RETURN_IF_ERROR(CheckFitsFloat(kProduct, std::max({c.lr, c.shrinkage, c.threshold})));
  return plan;
}

absl::StatusOr<StepPlan> Optimizer::Plan(int64_t step, std::optional<double> lr) const {
  ASSIGN_OR_RETURN(const StepPlan plan, PlanAtRate(step, lr));
  if (plan.rule == StepRule::kFtrl && plan.constants.lr < FLT_MIN) {
    return Invalid("lr = ", plan.constants.lr, ", but must be at least ", FLT_MIN,
                   " unless multiply_linear_by_lr is set");
  }
  RETURN_IF_ERROR(CheckFitsFloat(kProduct, plan.constants.quadratic));
  return plan;
}

absl::StatusOr<StepPlan> Optimizer::PlanForTable(int64_t step, std::optional<double> lr) const {
  ASSIGN_OR_RETURN(StepPlan plan, PlanAtRate(step, lr));
  StepConstants<double>& c = plan.constants;
  if (plan.rule == StepRule::kFtrl) {
    plan.rule = StepRule::kIncrementalFtrl;
    c.quadratic = std::min<double>(c.quadratic, FLT_MAX);
  } else {
    c.eps = std::max(c.eps, kLeastEps);
  }
  return plan;
}

void Optimizer::StartSlots(std::span<const float> weights, float* slots) const {
  const int64_t width = SlotWidth(std::ssize(weights));
  std::fill_n(slots, width * def_->slots.size(), initial_accumulator_);
  if (!ftrl_) return;
  // FTRL derives the weights from the linear slot, so that slot is set to the value from which
  // TensorFlow would derive these weights.
  const StepConstants<float> constants = *ftrl_;
  const float power = std::min(scalar::FtrlRule::Power(constants, initial_accumulator_), FLT_MAX);
  for (int64_t i = 0; i < width; ++i) {
    const float linear = scalar::FtrlRule::LinearFor(constants, weights[i], power);
    slots[width + i] = std::clamp(linear, -FLT_MAX, FLT_MAX);
  }
}

bool Optimizer::operator==(const Optimizer& other) const {
  return def_ == other.def_ && std::ranges::all_of(def_->settings, [&](const AttributeSpec& spec) {
           return spec.type == AttributeType::kFloat
                      ? settings_.Float(spec.name) == other.settings_.Float(spec.name)
                      : settings_.Get(spec.name) == other.settings_.Get(spec.name);
         });
}

}  // namespace sparseops
