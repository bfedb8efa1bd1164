#include "sparseops/program.h"

#include <algorithm>
#include <set>

#include "client/cpp/internal/messages.h"
#include "common/wire/convert.h"

namespace sparseops::client {

struct ProgramDraft {
  v1::RunProgramRequest reads;  // the ops and lookups
  v1::RunProgramRequest updates;
  std::set<std::string> updated_tables;
  std::vector<std::string> inputs;
  std::vector<NamedTensor> constants;
  int64_t values = 0;
  absl::Status status;  // the first mistake
};

namespace {

void AddInput(v1::Step& step, const std::string& name, std::string value) {
  v1::Step::Argument& argument = *step.add_inputs();
  argument.set_name(name);
  argument.set_value(std::move(value));
}

std::vector<NamedOperand> OperandsOf(const ProgramBatch& batch) {
  std::vector<NamedOperand> operands = {{"keys", batch.keys}};
  if (batch.lengths) operands.push_back({"lengths", *batch.lengths});
  if (batch.offsets) operands.push_back({"offsets", *batch.offsets});
  if (batch.weights) operands.push_back({"weights", *batch.weights});
  return operands;
}

}  // namespace

Value Value::Binary(const char* op, const Operand& a, const Operand& b) {
  // The operators are found only through an argument that is a Value.
  return ProgramBuilder((a.value_ ? a : b).value_->draft_).Op(op, {{"a", a}, {"b", b}});
}

Value Value::operator-() const { return ProgramBuilder(draft_).Op("neg", {{"x", *this}}); }
Value Value::operator!() const { return ProgramBuilder(draft_).Op("logical_not", {{"x", *this}}); }

ProgramBuilder::ProgramBuilder() : draft_(std::make_shared<ProgramDraft>()) {}

Value ProgramBuilder::NewValue() { return {draft_, Cat("%", draft_->values++)}; }

std::string ProgramBuilder::NameOf(const Operand& operand) {
  if (!operand.value_) return Constant(operand.constant_).name_;
  if (operand.value_->draft_ != draft_) {
    draft_->status.Update(Invalid("a value belongs to another program"));
  }
  return operand.value_->name_;
}

Value ProgramBuilder::Input(const std::string& name) {
  if (name.starts_with('%')) {
    draft_->status.Update(Invalid("the input's name ", Quoted(name), " must not start with %"));
  }
  if (std::ranges::count(draft_->inputs, name) == 0) draft_->inputs.push_back(name);
  return {draft_, name};
}

Value ProgramBuilder::Constant(const Tensor& tensor) {
  Value value = NewValue();
  const absl::StatusOr<Tensor> copy = Within("a constant", CopyOf(tensor));
  draft_->status.Update(copy.status());
  if (copy.ok()) draft_->constants.push_back({value.name_, *copy});
  return value;
}

Value ProgramBuilder::Op(const std::string& op, const std::vector<NamedOperand>& inputs,
                         const Attributes& attributes) {
  return Op(op, inputs, attributes, 1)[0];
}

std::vector<Value> ProgramBuilder::Op(const std::string& op,
                                      const std::vector<NamedOperand>& inputs,
                                      const Attributes& attributes, size_t outputs) {
  v1::Step& step = *draft_->reads.add_steps();
  step.mutable_op()->set_op(op);
  ToWire(attributes, *step.mutable_op()->mutable_attributes());
  for (const auto& [name, operand] : inputs) AddInput(step, name, NameOf(operand));
  std::vector<Value> values;
  while (values.size() < outputs) step.add_outputs(values.emplace_back(NewValue()).name_);
  return values;
}

Value ProgramBuilder::Lookup(const std::string& table, const Operand& keys,
                             const LookupStep& options) {
  return Lookup(ProgramBatch{{Feature{table}}, keys}, options)[0];
}

std::vector<Value> ProgramBuilder::Lookup(const ProgramBatch& batch, const LookupStep& options) {
  for (const Feature& feature : batch.features) {
    if (!draft_->updated_tables.contains(feature.table)) continue;
    draft_->status.Update(Invalid("table ", Quoted(feature.table),
                                  " is looked up after its update, which it would not see: "
                                  "updates are applied when the program ends"));
  }
  v1::Step& step = *draft_->reads.add_steps();
  ToMessage(batch.features, options.missing, options.dtype, *step.mutable_lookup());
  for (const auto& [name, operand] : OperandsOf(batch)) AddInput(step, name, NameOf(operand));
  const size_t outputs = OutputCount(batch.features);
  std::vector<Value> values;
  while (values.size() < outputs) step.add_outputs(values.emplace_back(NewValue()).name_);
  return values;
}

void ProgramBuilder::Update(const ProgramBatch& batch, const std::vector<Operand>& grads,
                            const UpdateStep& options) {
  for (const Feature& feature : batch.features) draft_->updated_tables.insert(feature.table);
  v1::Step& step = *draft_->updates.add_steps();
  ToMessage(batch.features, options.lr, options.in_order, *step.mutable_update());
  for (const auto& [name, operand] : OperandsOf(batch)) AddInput(step, name, NameOf(operand));
  for (const Operand& grad : grads) AddInput(step, "grad", NameOf(grad));
}

absl::StatusOr<Program> ProgramBuilder::Build(const std::vector<Operand>& outputs) {
  v1::RunProgramRequest request = draft_->reads;
  request.MergeFrom(draft_->updates);
  for (const Operand& output : outputs) request.add_outputs(NameOf(output));
  RETURN_IF_ERROR(Within("program", draft_->status));
  Program program;
  program.encoded_ = request.SerializeAsString();
  program.inputs_ = draft_->inputs;
  program.constants_ = draft_->constants;
  program.outputs_ = outputs.size();
  program.uses_tables_ = std::any_of(request.steps().begin(), request.steps().end(),
                                     [](const v1::Step& step) { return !step.has_op(); });
  program.updates_ = draft_->updates.steps_size() > 0;
  return program;
}

}  // namespace sparseops::client
