// sparseops/_tracer.py turns a Python function into these calls. Wherever they take a tensor, it
// passes a Value.
#include "client/python/native/programs.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "client/python/native/arguments.h"
#include "client/python/native/pending.h"

namespace sparseops::python {
namespace {

using client::ProgramBuilder;
using client::Value;
using nb::handle;

Value Input(ProgramBuilder& builder, const std::string& name) { return builder.Input(name); }

Value Constant(ProgramBuilder& builder, handle array) {
  return builder.Constant(Arguments("program").Exact("a constant", array));
}

std::vector<Value> Op(ProgramBuilder& builder, const std::string& op, const nb::dict& inputs,
                      const nb::dict& settings, size_t outputs) {
  std::vector<client::NamedOperand> operands;
  for (const auto& [name, value] : inputs) {
    operands.push_back({nb::cast<std::string>(name), nb::cast<Value>(value)});
  }
  return builder.Op(op, operands, Arguments(op).Settings(settings), outputs);
}

// `tensors` has the keys, lengths, offsets and weights.
client::ProgramBatch ReadBatch(const Arguments& args, handle tables, handle tensors, handle pooling,
                               handle padding_key) {
  const auto optional = [&](int i) -> std::optional<client::Operand> {
    if (tensors[i].is_none()) return std::nullopt;
    return nb::cast<Value>(tensors[i]);
  };
  return {args.Features(tables, pooling, padding_key), nb::cast<Value>(tensors[0]), optional(1),
          optional(2), optional(3)};
}

// Returns the values, their dtype, and whether there is one for each feature.
nb::tuple Lookup(ProgramBuilder& builder, handle tables, handle tensors, handle pooling,
                 handle padding_key, handle missing, handle dtype) {
  const Arguments args("lookup");
  const client::ProgramBatch batch = ReadBatch(args, tables, tensors, pooling, padding_key);
  const client::LookupStep options{args.MissingOrDefault(missing), args.LookupDType(dtype)};
  return nb::make_tuple(builder.Lookup(batch, options), ToString(options.dtype),
                        HasOutputPerFeature(batch.features));
}

// Only the features show whether `grad` is one array or several. So the tracer cannot convert it to
// values beforehand, and passes `to_value` to do that here.
void Update(ProgramBuilder& builder, handle tables, handle tensors, handle grad, handle to_value,
            handle pooling, handle padding_key, handle lr, handle duplicates) {
  const Arguments args("update");
  const client::ProgramBatch batch = ReadBatch(args, tables, tensors, pooling, padding_key);
  std::vector<client::Operand> grads;
  for (handle entry : args.Grads(grad, batch.features)) {
    grads.emplace_back(nb::cast<Value>(to_value(entry)));
  }
  client::UpdateStep options{.in_order = args.InOrder(duplicates)};
  if (!lr.is_none()) options.lr = args.Real("lr", lr);
  builder.Update(batch, grads, options);
}

client::Program Build(ProgramBuilder& builder, const std::vector<Value>& outputs) {
  absl::StatusOr<client::Program> program = builder.Build({outputs.begin(), outputs.end()});
  if (!program.ok()) Raise(program.status());
  return *std::move(program);
}

template <typename AnyClient>
nb::object Run(const AnyClient& client, const client::Program& program, const nb::dict& inputs,
               handle device, handle request_id) {
  Arguments args("program");
  std::vector<NamedTensor> named = args.Inputs(inputs);
  const client::RunOptions options{args.TextOrEmpty("device", device),
                                   args.TextOrEmpty("request_id", request_id)};
  return Deliver(
      client, [&] { return client.Run(program, std::move(named), options); }, ArraysAndInfo);
}

}  // namespace

void DefPrograms(nb::module_& module, nb::class_<client::Client>& client_type,
                 nb::class_<client::AsyncClient>& async_type) {
  const nb::class_<Value> value_type(module, "Value");
  const nb::class_<client::Program> program_type(module, "Program");
  nb::class_<ProgramBuilder> builder_type(module, "ProgramBuilder");
  builder_type.def(nb::init<>());
  Def(builder_type, "input", Input);
  Def(builder_type, "constant", Constant);
  Def(builder_type, "op", Op);
  Def(builder_type, "lookup", Lookup);
  Def(builder_type, "update", Update);
  Def(builder_type, "build", Build);
  Def(client_type, "run", Run<client::Client>);
  Def(async_type, "run", Run<client::AsyncClient>);
}

}  // namespace sparseops::python
