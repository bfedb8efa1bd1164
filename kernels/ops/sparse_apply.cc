// The sparse_apply ops: an optimizer's step on tensors that the caller holds.
#include "kernels/ops/cast.h"
#include "kernels/ops/optimizer.h"
#include "kernels/ops/registry.h"
#include "kernels/ops/step.h"

namespace sparseops {
namespace {

// Returns TensorFlow's name for an optimizer's setting.
std::string_view AttributeName(std::string_view setting) {
  if (setting == "eps") return "epsilon";
  if (setting == "nesterov") return "use_nesterov";
  return setting;
}

absl::StatusOr<StepPlan> PlanStep(const OptimizerDef& def, const BoundAttributes& attributes) {
  Attributes settings;
  for (const AttributeSpec& setting : def.settings) {
    const std::string_view name = AttributeName(setting.name);
    if (attributes.Has(name)) settings.emplace(setting.name, attributes.Get(name));
  }
  ASSIGN_OR_RETURN(const Optimizer optimizer, Optimizer::Make(def.name, std::move(settings)));
  return optimizer.Plan(attributes.Has("step") ? attributes.Int("step") : 1);
}

absl::Status CheckShapes(const OptimizerDef& def, const OpCall& call) {
  const Tensor& var = call.Input("var");
  if (var.rank() == 0) return Invalid("var is a scalar, but must have rows");
  for (std::string_view slot : def.slots) {
    const Shape shape = def.rowwise ? Shape{var.dim(0)} : var.shape();
    RETURN_IF_ERROR(CheckShape(slot, call.Input(slot), shape));
  }
  RETURN_IF_ERROR(CheckRank("indices", call.Input("indices"), 1));
  Shape grad_shape = var.shape();
  grad_shape[0] = call.Input("indices").size();
  return CheckShape("grad", call.Input("grad"), grad_shape);
}

absl::StatusOr<Tensors> SparseApply(const OptimizerDef& def, OpCall& call) {
  RETURN_IF_ERROR(CheckShapes(def, call));
  ASSIGN_OR_RETURN(const StepPlan plan, PlanStep(def, call.attributes()));
  const Tensor& var = call.Input("var");
  ASSIGN_OR_RETURN(const Tensor indices, call.Indices("indices"));
  RETURN_IF_ERROR(CheckIndices({"indices"}, indices.span<int64_t>(), var.dim(0)));

  Stream& stream = call.stream();
  const DType number = Widen(var.dtype());
  Tensors state;  // var, then the slots
  for (size_t i = 0; i <= def.slots.size(); ++i) {
    const Tensor& input = i == 0 ? var : call.Input(def.slots[i - 1]);
    RETURN_IF_ERROR(call.ReserveOutput(input.dtype(), input.shape()));
    ASSIGN_OR_RETURN(state.emplace_back(), CastCopy(stream, input, number));
  }
  ASSIGN_OR_RETURN(const Tensor grad, Cast(stream, call.Input("grad"), number));

  const BagSet bags({.keys = indices.span<int64_t>(), .pooling = Pooling::kNone, .number = number});
  const BagGradients source = {&bags, RowsOf(grad)};
  ASSIGN_OR_RETURN(const GradientGroups groups, GradientGroups::Collect({&source, 1}));
  StepJob job = {.dtype = number,
                 .dim = var.size(1),
                 .groups = groups.groups(),
                 .gradients = groups.gradients(),
                 .in_order = call.attributes().String("duplicates") == "in_order",
                 .rule = plan.rule,
                 .constants = plan.constants};
  ASSIGN_OR_RETURN(job.rows,
                   RowList::Indexed(RowsOf(state[0]), var.dim(0), {"indices"}, groups.keys()));
  for (size_t i = 0; i < def.slots.size(); ++i) job.slots[i] = RowsOf(state[i + 1]);
  RETURN_IF_ERROR(StepRows(stream, {&job, 1}));

  for (Tensor& tensor : state) {
    ASSIGN_OR_RETURN(tensor, Cast(stream, tensor, var.dtype()));
  }
  return state;
}

OpDef SparseApplyOp(std::string_view name, std::string_view optimizer, std::string_view summary,
                    std::string_view notes, std::vector<AttributeSpec> more_attributes = {}) {
  const OptimizerDef& def = **FindOptimizer(optimizer);
  OpDef op = {.name = name,
              .summary = summary,
              .inputs = {{"var", kFloatTypes}},
              .outputs = {"var"},
              .run = [&def](OpCall& call) { return SparseApply(def, call); },
              .notes = notes};
  for (std::string_view slot : def.slots) {
    op.inputs.push_back({slot, kFloatTypes, "var"});
    op.outputs.push_back(slot);
  }
  op.inputs.push_back({"grad", kFloatTypes, "var"});
  op.inputs.push_back({"indices", kIndexTypes});
  for (const AttributeSpec& setting : def.settings) {
    if (setting.name == "initial_accumulator") continue;  // the caller brings the slots
    op.attributes.emplace_back(setting).name = AttributeName(setting.name);
  }
  op.attributes.insert(op.attributes.end(), more_attributes.begin(), more_attributes.end());
  op.attributes.push_back({.name = "duplicates",
                           .type = AttributeType::kString,
                           .default_value = "sum",
                           .choices = {"sum", "in_order"}});
  return op;
}

}  // namespace

std::vector<OpDef> SparseApplyOps() {
  return {
      SparseApplyOp("sparse_apply_sgd", "sgd", "A gradient descent step on the rows `indices`.",
                    ""),
      SparseApplyOp("sparse_apply_keras_momentum", "momentum",
                    "A momentum step, in Keras's form, on the rows `indices`.",
                    "TensorFlow's raw op is `duplicates=\"in_order\"`."),
      SparseApplyOp("sparse_apply_adagrad", "adagrad", "An Adagrad step on the rows `indices`.",
                    "`epsilon` is added outside the root, as in PyTorch and SparseApplyAdagradV2."),
      SparseApplyOp("sparse_apply_rowwise_adagrad", "rowwise_adagrad",
                    "FBGEMM's row-wise Adagrad step on the rows `indices`.",
                    "`accum` has one number a row. `weight_decay` is FBGEMM's L2 mode."),
      SparseApplyOp("sparse_apply_adam", "adam", "PyTorch's SparseAdam step on the rows `indices`.",
                    "`step` counts from 1.",
                    {{.name = "step", .type = AttributeType::kInt, .range = Range::kPositive}}),
      SparseApplyOp("sparse_apply_ftrl", "ftrl", "TensorFlow's FTRL step on the rows `indices`.",
                    "TensorFlow's raw op is `duplicates=\"in_order\"`. Where that divides by zero "
                    "(no accumulator and no L2), the weight is 0 here."),
  };
}

}  // namespace sparseops
