#include "server/protocols/native/methods.h"

#include <set>

#include "common/wire/lookup_defaults.h"
#include "common/wire/on_stack.h"
#include "kernels/base/work_scope.h"
#include "kernels/ops/registry.h"
#include "server/engine/arguments.h"
#include "server/engine/engine.h"
#include "server/protocols/native/messages.h"

namespace sparseops {
namespace {

absl::StatusOr<Message> ReplyMessage(absl::StatusOr<Reply> reply) {
  RETURN_IF_ERROR(reply.status());
  v1::TensorsReply message;  // a ChangeReply is the same without tensors
  message.set_device(reply->device);
  message.set_repeated(reply->repeated);
  message.mutable_versions()->Add(reply->versions.begin(), reply->versions.end());
  message.mutable_origins()->Add(reply->origins.begin(), reply->origins.end());
  message.set_read_only(reply->read_only);
  for (const LookupDefaults& own : reply->defaults) *message.add_defaults() = ToWire(own);
  message.mutable_changes()->Add(reply->changes.begin(), reply->changes.end());
  return Message(message, std::move(reply->tensors));
}

absl::StatusOr<Message> TableMessage(const absl::StatusOr<TablePtr>& table) {
  RETURN_IF_ERROR(table.status());
  return Message(ToWire(**table));
}

absl::StatusOr<Message> Handle(Engine& engine, const v1::CreateTableRequest& wire) {
  ASSIGN_OR_RETURN(TableSpec spec, Within("create_table", FromWire(wire.spec())));
  return TableMessage(engine.CreateTable(
      {wire.name(), std::move(spec), wire.device(), wire.exist_ok(), wire.request_id(),
       wire.has_origin() ? std::optional(wire.origin()) : std::nullopt}));
}

absl::StatusOr<Message> Handle(Engine& engine, const v1::AlterTableRequest& wire) {
  ASSIGN_OR_RETURN(const AlterTableRequest request, Within("alter_table", FromWire(wire)));
  ASSIGN_OR_RETURN(const AlterReply reply, engine.AlterTable(request));
  v1::TableInfo info = ToWire(*reply.table);
  info.set_unaltered(!reply.altered);
  return Message(info);
}

absl::StatusOr<Message> Handle(Engine& engine, const v1::RenameTableRequest& wire) {
  const std::span tags(wire.tags().data(), wire.tags_size());
  return ReplyMessage(
      engine.RenameTable({wire.name(), wire.new_name(), wire.replace(), tags, wire.request_id()}));
}

absl::StatusOr<Message> Handle(Engine& engine, const v1::DropTableRequest& wire) {
  return ReplyMessage(engine.DropTable(wire.name(), wire.request_id()));
}

absl::StatusOr<Message> Handle(Engine& engine, const v1::GetTableRequest& wire) {
  return TableMessage(engine.FindTable(wire.name()));
}

absl::StatusOr<Message> Handle(Engine& engine, const v1::ListTablesRequest& wire) {
  constexpr int kFewTables = 256;
  if (wire.names().empty() || wire.names_size() > kFewTables) {
    RETURN_IF_ERROR(WorkScope::Check(WorkScope::kLong));
  }
  v1::ListTablesReply reply;
  // This is read before the tables, so that an import that ends meanwhile shows in one of the two.
  reply.set_importing(engine.is_importing());
  // Each table is listed once, so that a small request cannot ask for a huge reply.
  for (const std::string& name : std::set(wire.names().begin(), wire.names().end())) {
    const absl::StatusOr<TablePtr> table = engine.FindTable(name);
    if (!table.ok() && !wire.missing_ok()) return table.status();
    if (table.ok()) *reply.add_tables() = ToWire(**table);
  }
  if (!wire.names().empty()) return Message(reply);
  for (const TablePtr& table : engine.ListTables()) *reply.add_tables() = ToWire(*table);
  return Message(reply);
}

absl::StatusOr<Message> Handle(Engine& /*engine*/, const v1::ListOpsRequest& /*wire*/) {
  v1::ListOpsReply reply;
  for (const OpDef& op : AllOps()) *reply.add_ops() = ToWire(op);
  return Message(reply);
}

// The handler of a method whose request has no tensors.
template <typename Wire>
absl::StatusOr<Message> WithoutTensors(Engine& engine, const CallContext& /*context*/,
                                       Message& message) {
  Wire wire;
  RETURN_IF_ERROR(Decode(message, wire).status());
  return Handle(engine, wire);
}

// The handler of a method whose request has tensors, and which is one call of the engine.
template <typename Wire, auto kCall>
absl::StatusOr<Message> WithTensors(Engine& engine, const CallContext& context, Message& message) {
  OnStack<Wire> wire;
  ASSIGN_OR_RETURN(std::vector<NamedTensor> tensors, Decode(message, *wire));
  message = {};
  ASSIGN_OR_RETURN(auto request, FromWire(*wire));
  RETURN_IF_ERROR(SetTensors(request, std::move(tensors)));
  if constexpr (std::is_same_v<Wire, v1::LookupRequest>) {  // it can compute into the region
    request.room = context.region.data;
    request.room_bytes = context.region.size;
  }
  return ReplyMessage((engine.*kCall)(request));
}

}  // namespace

void AddNativeMethods(Engine& engine, MethodList& list) {
  using enum Access;
  const auto add = [&](const char* path, const char* name, Access access, auto* handle) {
    list.methods.push_back({path, name, access, std::bind_front(handle, std::ref(engine))});
  };
#define PATH(method) "/sparseops.v1.SparseOps/" method
  add(PATH("CreateTable"), "create_table", kAdmin, WithoutTensors<v1::CreateTableRequest>);
  add(PATH("AlterTable"), "alter_table", kAdmin, WithoutTensors<v1::AlterTableRequest>);
  add(PATH("RenameTable"), "rename_table", kAdmin, WithoutTensors<v1::RenameTableRequest>);
  add(PATH("DropTable"), "drop_table", kAdmin, WithoutTensors<v1::DropTableRequest>);
  add(PATH("GetTable"), "get_table", kRead, WithoutTensors<v1::GetTableRequest>);
  add(PATH("ListTables"), "list_tables", kRead, WithoutTensors<v1::ListTablesRequest>);
  add(PATH("Lookup"), "lookup", kRead, WithTensors<v1::LookupRequest, &Engine::Lookup>);
  add(PATH("Update"), "update", kWrite, WithTensors<v1::UpdateRequest, &Engine::Update>);
  add(PATH("Read"), "read", kRead, WithTensors<v1::ReadRequest, &Engine::Read>);
  add(PATH("Write"), "write", kWrite, WithTensors<v1::WriteRequest, &Engine::Write>);
  add(PATH("Delete"), "delete", kWrite, WithTensors<v1::DeleteRequest, &Engine::Delete>);
  add(PATH("CallOp"), "op", kRead, WithTensors<v1::CallOpRequest, &Engine::CallOp>);
  add(PATH("RunProgram"), "program", kRead,
      WithTensors<v1::RunProgramRequest, &Engine::RunReadOnlyProgram>);
  add(PATH("RunUpdateProgram"), "update_program", kWrite,
      WithTensors<v1::RunProgramRequest, &Engine::RunProgram>);
  add(PATH("ListOps"), "list_ops", kRead, WithoutTensors<v1::ListOpsRequest>);
#undef PATH
}

}  // namespace sparseops
