#include "sparseops/program.h"

#include <algorithm>
#include <deque>
#include <set>

#include "client/cpp/internal/built_program.h"
#include "client/cpp/internal/encoding.h"

namespace sparseops::client {

// What a ProgramBuilder and its values share.
struct ProgramDraft {
  // Returns a batch of a copy of `given`, which lives as long as the draft.
  Batch BatchOf(const std::vector<Feature>& given) { return {features.emplace_back(given)}; }

  std::vector<api::ProgramStep> reads;  // the ops and lookups
  std::vector<api::ProgramStep> updates;
  std::deque<std::vector<Feature>> features;
  std::set<std::string> updated_tables;
  std::vector<std::string> inputs;
  std::vector<NamedTensor> constants;
  int64_t value_count = 0;
  absl::Status status;  // the first mistake
};

namespace {

std::vector<NamedOperand> OperandsOf(const ProgramBatch& batch) {
  std::vector<NamedOperand> operands = {{"keys", batch.keys}};
  if (batch.lengths) operands.push_back({"lengths", *batch.lengths});
  if (batch.offsets) operands.push_back({"offsets", *batch.offsets});
  if (batch.weights) operands.push_back({"weights", *batch.weights});
  return operands;
}

}  // namespace

Value Value::Binary(const char* op, const Operand& a, const Operand& b) {
  // One of the two is a Value, or argument-dependent lookup would not have found the operator.
  return ProgramBuilder((a.value_ ? a : b).value_->draft_).Op(op, {{"a", a}, {"b", b}});
}

Value Value::operator-() const { return ProgramBuilder(draft_).Op("neg", {{"x", *this}}); }
Value Value::operator!() const { return ProgramBuilder(draft_).Op("logical_not", {{"x", *this}}); }

ProgramBuilder::ProgramBuilder() : draft_(std::make_shared<ProgramDraft>()) {}

Value ProgramBuilder::NewValue() { return {draft_, Cat("%", draft_->value_count++)}; }

std::string ProgramBuilder::NameOf(const Operand& operand) {
  if (!operand.value_) return Constant(operand.constant_).name_;
  if (operand.value_->draft_ != draft_) {
    draft_->status.Update(Invalid("a value belongs to another program"));
  }
  return operand.value_->name_;
}

std::vector<Value> ProgramBuilder::Bind(api::ProgramStep& step,
                                        const std::vector<NamedOperand>& inputs, size_t outputs) {
  for (const auto& [name, operand] : inputs) step.inputs.push_back({name, NameOf(operand)});
  std::vector<Value> values;
  while (values.size() < outputs) step.outputs.push_back(values.emplace_back(NewValue()).name_);
  return values;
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
  draft_->reads.push_back({api::OpRequest{.op = op, .attributes = attributes}});
  return Bind(draft_->reads.back(), inputs, outputs);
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
  const api::LookupRequest lookup = {draft_->BatchOf(batch.features), options.missing,
                                     options.dtype};
  draft_->reads.push_back({lookup});
  return Bind(draft_->reads.back(), OperandsOf(batch), api::OutputCount(lookup.batch));
}

void ProgramBuilder::Update(const ProgramBatch& batch, const std::vector<Operand>& grads,
                            const UpdateStep& options) {
  for (const Feature& feature : batch.features) draft_->updated_tables.insert(feature.table);
  std::vector<NamedOperand> inputs = OperandsOf(batch);
  for (const Operand& grad : grads) inputs.push_back({"grad", grad});
  draft_->updates.push_back(
      {api::UpdateRequest{draft_->BatchOf(batch.features), {}, options.lr, options.in_order}});
  Bind(draft_->updates.back(), inputs, 0);
}

absl::StatusOr<Program> ProgramBuilder::Build(const std::vector<Operand>& outputs) {
  api::ProgramRequest request = {.steps = draft_->reads, .device = ""};
  request.steps.insert(request.steps.end(), draft_->updates.begin(), draft_->updates.end());
  for (const Operand& output : outputs) request.outputs.push_back(NameOf(output));
  RETURN_IF_ERROR(Within("program", draft_->status));
  v1::RunProgramRequest wire;
  ToWire(request, wire);
  return Program(
      std::make_shared<const BuiltProgram>(BuiltProgram{.encoded_steps = wire.SerializeAsString(),
                                                        .inputs = draft_->inputs,
                                                        .constants = draft_->constants,
                                                        .output_count = outputs.size(),
                                                        .uses_tables = !draft_->features.empty(),
                                                        .has_updates = !draft_->updates.empty()}));
}

}  // namespace sparseops::client
