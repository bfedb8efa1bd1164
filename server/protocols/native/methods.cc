#include "server/protocols/native/methods.h"

#include <functional>

#include "common/wire/convert.h"
#include "common/wire/messages.h"
#include "common/wire/on_stack.h"
#include "kernels/ops/registry.h"

namespace sparseops {
namespace {

using api::TableService;

// Encodes a reply that has no tensors as the message `Wire`.
template <typename Wire, typename Reply>
absl::StatusOr<Message> ReplyAs(const absl::StatusOr<Reply>& reply) {
  RETURN_IF_ERROR(reply.status());
  Wire wire;
  ToWire(*reply, wire);
  return Message(wire);
}

// The handler of a method that has no tensors, and that is one call of the service.
template <typename Wire, auto kCall, typename WireReply>
absl::StatusOr<Message> WithoutTensors(TableService& service, const CallContext& /*context*/,
                                       Message& message) {
  Wire wire;
  RETURN_IF_ERROR(Decode(message, wire).status());
  ASSIGN_OR_RETURN(const auto request, FromWire(wire));
  return ReplyAs<WireReply>((service.*kCall)(request));
}

// The handler of a method whose request has tensors.
template <typename Wire, auto kCall>
absl::StatusOr<Message> WithTensors(TableService& service, const CallContext& context,
                                    Message& message) {
  OnStack<Wire> wire;
  ASSIGN_OR_RETURN(std::vector<NamedTensor> tensors, Decode(message, *wire));
  message = {};
  FeatureStorage features;
  const auto convert = [&] {
    if constexpr (requires { FromWire(*wire, features); }) {
      return FromWire(*wire, features);
    } else {
      return FromWire(*wire);
    }
  };
  ASSIGN_OR_RETURN(auto request, convert());
  RETURN_IF_ERROR(api::SetTensors(request, std::move(tensors)));
  if constexpr (std::is_same_v<Wire, v1::LookupRequest>) {
    request.output_buffer = context.region.data;
    request.output_capacity = context.region.size;
  }
  ASSIGN_OR_RETURN(api::Reply reply, std::invoke(kCall, service, request));
  OnStack<v1::TensorsReply> wire_reply;
  ToWire(reply, *wire_reply);
  // Without a region the tensors go over the socket, and encoding all at once saves allocations.
  if (context.region.size == 0) return Message(Encode(*wire_reply, reply.tensors));
  return Message(*wire_reply, std::move(reply.tensors));
}

// The method RunProgram needs only the right to read, and may run on a network thread.
absl::StatusOr<api::Reply> RunReadOnlyProgram(TableService& service,
                                              const api::ProgramRequest& request) {
  for (const api::ProgramStep& step : request.steps) {
    if (std::holds_alternative<api::UpdateRequest>(step.call)) {
      return Invalid("program: it has updates, so it must go to RunUpdateProgram");
    }
  }
  return service.RunProgram(request);
}

absl::StatusOr<Message> GetTable(TableService& service, const CallContext& /*context*/,
                                 Message& message) {
  v1::GetTableRequest wire;
  RETURN_IF_ERROR(Decode(message, wire).status());
  return ReplyAs<v1::TableInfo>(service.GetTable(wire.name()));
}

void DescribeOp(const OpDef& op, v1::OpInfo& wire) {
  wire.set_name(std::string(op.name));
  wire.set_summary(std::string(op.summary));
  wire.set_notes(std::string(op.notes));
  wire.set_host_only(op.host_only);
  for (const InputSpec& spec : op.inputs) {
    v1::OpInfo::Input& input = *wire.add_inputs();
    input.set_name(std::string(spec.name));
    input.set_optional(spec.optional);
    for (const DType dtype : kDTypes) {
      if (spec.dtypes.contains(dtype)) input.add_dtypes(static_cast<v1::DataType>(dtype));
    }
  }
  for (const AttributeSpec& spec : op.attributes) {
    v1::OpInfo::Setting& setting = *wire.add_attributes();
    setting.set_name(std::string(spec.name));
    setting.set_type(ToString(spec.type));
    setting.set_optional(spec.optional);
    if (spec.default_value) *setting.mutable_default_value() = ToWire(*spec.default_value);
    for (const std::string_view choice : spec.choices) setting.add_choices(std::string(choice));
  }
  for (const std::string_view output : op.outputs) wire.add_outputs(std::string(output));
}

absl::StatusOr<Message> ListOps(TableService& /*service*/, const CallContext& /*context*/,
                                Message& message) {
  v1::ListOpsRequest wire;
  RETURN_IF_ERROR(Decode(message, wire).status());
  v1::ListOpsReply reply;
  for (const OpDef& op : AllOps()) DescribeOp(op, *reply.add_ops());
  return Message(reply);
}

}  // namespace

Access AccessFor(Rpc rpc) {
  if (!IsChange(rpc)) return Access::kRead;
  return InfoOf(rpc).effect == Effect::kChangesRows ? Access::kWrite : Access::kAdmin;
}

void AddNativeMethods(TableService& service, MethodList& list) {
  const auto add = [&](Rpc rpc, auto* handle) {
    list.methods.push_back({InfoOf(rpc).path, InfoOf(rpc).name, AccessFor(rpc),
                            std::bind_front(handle, std::ref(service))});
  };
  using Service = TableService;
  add(Rpc::kCreateTable,
      WithoutTensors<v1::CreateTableRequest, &Service::CreateTable, v1::TableInfo>);
  add(Rpc::kAlterTable, WithoutTensors<v1::AlterTableRequest, &Service::AlterTable, v1::TableInfo>);
  add(Rpc::kRenameTable,
      WithoutTensors<v1::RenameTableRequest, &Service::RenameTable, v1::TensorsReply>);
  add(Rpc::kDropTable, WithoutTensors<v1::DropTableRequest, &Service::DropTable, v1::TensorsReply>);
  add(Rpc::kGetTable, GetTable);
  add(Rpc::kListTables,
      WithoutTensors<v1::ListTablesRequest, &Service::ListTables, v1::ListTablesReply>);
  add(Rpc::kLookup, WithTensors<v1::LookupRequest, &Service::Lookup>);
  add(Rpc::kUpdate, WithTensors<v1::UpdateRequest, &Service::Update>);
  add(Rpc::kRead, WithTensors<v1::ReadRequest, &Service::Read>);
  add(Rpc::kWrite, WithTensors<v1::WriteRequest, &Service::Write>);
  add(Rpc::kDelete, WithTensors<v1::DeleteRequest, &Service::Delete>);
  add(Rpc::kCallOp, WithTensors<v1::CallOpRequest, &Service::CallOp>);
  add(Rpc::kRunProgram, WithTensors<v1::RunProgramRequest, RunReadOnlyProgram>);
  add(Rpc::kRunUpdateProgram, WithTensors<v1::RunProgramRequest, &Service::RunProgram>);
  add(Rpc::kListOps, ListOps);
}

}  // namespace sparseops
