#include "kernels/ops/map.h"

#include "kernels/ops/constant.h"

namespace sparseops {
namespace {

std::vector<InputSpec> InputSpecs(const RuleTraits& rule, const MapOpSpec& spec) {
  std::vector<InputSpec> inputs;
  std::string_view first_typed;
  for (std::string_view name : spec.inputs) {
    if (spec.typing == Typing::kCondition && inputs.empty()) {
      inputs.push_back({name, {DType::kBool}});
      continue;
    }
    inputs.push_back({name, rule.dtypes, first_typed});
    if (first_typed.empty() && spec.typing != Typing::kExponent) first_typed = name;
  }
  return inputs;
}

// Returns the dtype to compute in. The two differ only for pow, whose exponent may have its own
// dtype.
DType CommonDType(DType a, DType b) {
  if (Widen(a) == Widen(b)) return Widen(a);
  return kIntegerTypes.contains(a) && kIntegerTypes.contains(b) ? DType::kInt64 : DType::kFloat64;
}

absl::StatusOr<uint64_t> ConstantBits(std::string_view name, const Attribute& value, DType dtype) {
  if (const auto* flag = std::get_if<bool>(&value)) return BitsAs(dtype, int64_t{*flag});
  if (!std::holds_alternative<int64_t>(value) && !kFloatTypes.contains(dtype)) {
    return Invalid(name, " = ", Describe(value), " is a float, but must be an int for inputs of ",
                   "dtype ", dtype);
  }
  return BitsAs(dtype, value);
}

absl::StatusOr<Tensors> RunMap(const RuleTraits& rule, const MapOpSpec& spec, OpCall& call) {
  const size_t count = spec.inputs.size();
  Broadcast::Operand shapes[kMaxOperands];
  for (size_t i = 0; i < count; ++i) {
    shapes[i] = {spec.inputs[i], &call.Input(spec.inputs[i]).shape()};
    if (spec.same_shapes && *shapes[i].shape != *shapes[0].shape) {
      return Invalid(shapes[i].name, " has shape ", *shapes[i].shape, " but ", shapes[0].name,
                     " has ", *shapes[0].shape, ", and they must match");
    }
  }
  ASSIGN_OR_RETURN(Broadcast broadcast, Broadcast::Of({shapes, count}));
  if (spec.check != nullptr) RETURN_IF_ERROR(spec.check(call, broadcast));

  const DType dtype = call.Input(spec.inputs[spec.typing == Typing::kCondition ? 1 : 0]).dtype();
  MapJob job = {.rule = rule.number,
                .dtype = CommonDType(dtype, call.Input(spec.inputs.back()).dtype()),
                .broadcast = std::move(broadcast)};
  if (spec.constant && call.attributes().Has(spec.constant->name)) {
    const std::string_view name = spec.constant->name;
    ASSIGN_OR_RETURN(job.constant, ConstantBits(name, call.attributes().Get(name), job.dtype));
  }

  Tensors results(1);
  Tensor& out = results[0];
  ASSIGN_OR_RETURN(out,
                   call.NewOutput(rule.is_predicate ? DType::kBool : dtype, job.broadcast.shape()));
  if (out.size() == 0) return results;
  job.out = {out.data(), out.dtype()};
  Tensor operands[kMaxOperands];
  for (size_t i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(operands[i], call.OnDevice(spec.inputs[i]));
    job.operands[i] = {operands[i].data(), operands[i].dtype()};
  }
  RETURN_IF_ERROR(call.stream().Map(job));
  return results;
}

}  // namespace

OpDef MapOp(RuleTraits rule, MapOpSpec spec) {
  OpDef op = {.name = spec.name,
              .summary = spec.summary,
              .inputs = InputSpecs(rule, spec),
              .outputs = {spec.output},
              .notes = spec.notes,
              .dtype_advice = spec.dtype_advice};
  if (spec.constant) op.attributes = {*spec.constant};
  op.run = [rule, spec = std::move(spec)](OpCall& call) { return RunMap(rule, spec, call); };
  return op;
}

}  // namespace sparseops
