#include "kernels/ops/op.h"

#include <algorithm>

#include "kernels/base/work_scope.h"

namespace sparseops {
namespace {

size_t InputPosition(const OpDef& op, std::string_view name) {
  return std::ranges::find(op.inputs, name, &InputSpec::name) - op.inputs.begin();
}

// Puts the given inputs in the order in which the op declares them, and checks their names.
absl::StatusOr<std::vector<std::optional<Tensor>>> OrderInputs(const OpDef& op,
                                                               std::span<const NamedTensor> given) {
  std::vector<std::optional<Tensor>> inputs(op.inputs.size());
  for (const auto& [name, tensor] : given) {
    const size_t position = InputPosition(op, name);
    if (position == inputs.size()) {
      return Invalid("unknown input ", Quoted(name), "; known: ", ListNames(op.inputs));
    }
    if (inputs[position]) return Invalid("input ", name, " is given twice");
    inputs[position] = tensor;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i] && !op.inputs[i].optional) {
      return Invalid("input ", op.inputs[i].name, " is required");
    }
  }
  return inputs;
}

}  // namespace

absl::Status OutputBudget::Reserve(DType dtype, const Shape& shape) {
  ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(dtype, shape));
  if (bytes > limit_ - used_) {
    return absl::ResourceExhaustedError(Cat("the results need ", used_ + bytes,
                                            " bytes, but the limit is ", limit_, " (", flag_, ")"));
  }
  used_ += bytes;
  return absl::OkStatus();
}

absl::StatusOr<OpCall> OpCall::Bind(const OpDef& op, std::span<const NamedTensor> inputs,
                                    Attributes attributes, std::string_view device) {
  ASSIGN_OR_RETURN(Inputs ordered, Within(op.name, OrderInputs(op, inputs)));
  ASSIGN_OR_RETURN(BoundAttributes bound,
                   Within(op.name, BoundAttributes::Bind(op.attributes, std::move(attributes))));
  OpCall call(op, std::move(ordered), std::move(bound));
  RETURN_IF_ERROR(call.CheckDTypes(device));
  return call;
}

absl::Status OpCall::CheckDTypes(std::string_view device) const {
  const auto refuse = [&](const std::string& problem) {
    std::vector<DType> dtypes;
    for (const auto& input : inputs_) {
      if (input) dtypes.push_back(input->dtype());
    }
    const std::string_view advice = op_->dtype_advice != nullptr ? op_->dtype_advice(dtypes) : "";
    return Invalid(op_->name, ": ", problem, " (device ", device, ")", advice.empty() ? "" : "; ",
                   advice);
  };
  for (const InputSpec& spec : op_->inputs) {
    if (!Has(spec.name)) continue;
    const Tensor& input = Input(spec.name);
    if (const absl::Status status = CheckDType(spec.name, input, spec.dtypes); !status.ok()) {
      return refuse(Cat(status.message()));
    }
    if (!spec.same_dtype_as.empty() && input.dtype() != Input(spec.same_dtype_as).dtype()) {
      return refuse(Cat(spec.name, " has dtype ", input.dtype(), " but ", spec.same_dtype_as,
                        " has ", Input(spec.same_dtype_as).dtype(), ", and they must match"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensors> OpCall::Run(Stream& stream, OutputBudget& budget) {
  stream_ = &stream;
  budget_ = &budget;
  WorkScope::MarkOpenEnded();
  int64_t bytes = 0;
  for (const auto& input : inputs_) bytes += input ? input->bytes() : 0;
  RETURN_IF_ERROR(Within(op_->name, WorkScope::Check(bytes)));
  return Within(op_->name, op_->run(*this));
}

absl::Status OpCall::ReserveOutput(DType dtype, const Shape& shape) const {
  RETURN_IF_ERROR(budget_->Reserve(dtype, shape));
  return WorkScope::Check(*ByteSize(dtype, shape));
}

const std::optional<Tensor>& OpCall::Find(std::string_view name) const {
  return inputs_.at(InputPosition(*op_, name));
}

absl::StatusOr<Tensor> OpCall::OnDevice(std::string_view name) const {
  return stream_->ToDevice(Input(name));
}

absl::StatusOr<Tensor> OpCall::OnHost(std::string_view name) const {
  return stream_->ToHost(Input(name));
}

absl::StatusOr<Tensor> OpCall::Indices(std::string_view name) const {
  ASSIGN_OR_RETURN(const Tensor indices, OnHost(name));
  return AsInt64(name, indices);
}

absl::StatusOr<Tensor> OpCall::NewOutput(DType dtype, const Shape& shape) const {
  RETURN_IF_ERROR(ReserveOutput(dtype, shape));
  return stream_->Allocate(dtype, shape);
}

}  // namespace sparseops
