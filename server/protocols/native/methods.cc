// The sparseops.v1 protocol.
#include <set>

#include "common/wire/codec.h"
#include "common/wire/lookup_defaults.h"
#include "common/wire/on_stack.h"
#include "kernels/base/work_scope.h"
#include "kernels/ops/registry.h"
#include "server/engine/arguments.h"
#include "server/protocols/native/messages.h"
#include "server/transport/caller.h"
#include "server/transport/method.h"

namespace sparseops {
namespace {

using Encoded = absl::StatusOr<grpc::ByteBuffer>;

Encoded EncodeReply(const absl::StatusOr<Reply>& reply) {
  RETURN_IF_ERROR(reply.status());
  v1::TensorsReply message;  // a ChangeReply is the same without tensors
  message.set_device(reply->device);
  message.set_repeated(reply->repeated);
  message.mutable_versions()->Add(reply->versions.begin(), reply->versions.end());
  message.mutable_origins()->Add(reply->origins.begin(), reply->origins.end());
  message.set_read_only(reply->read_only);
  for (const LookupDefaults& own : reply->defaults) *message.add_defaults() = ToWire(own);
  message.mutable_changes()->Add(reply->changes.begin(), reply->changes.end());
  return Encode(message, reply->tensors);
}

Encoded EncodeTable(const absl::StatusOr<TablePtr>& table) {
  RETURN_IF_ERROR(table.status());
  return Encode(ToWire(**table));
}

Encoded Handle(Engine& engine, const v1::CreateTableRequest& wire) {
  ASSIGN_OR_RETURN(TableSpec spec, Within("create_table", FromWire(wire.spec())));
  return EncodeTable(engine.CreateTable(
      {wire.name(), std::move(spec), wire.device(), wire.exist_ok(), wire.request_id(),
       wire.has_origin() ? std::optional(wire.origin()) : std::nullopt}));
}

Encoded Handle(Engine& engine, const v1::AlterTableRequest& wire) {
  ASSIGN_OR_RETURN(const AlterTableRequest request, Within("alter_table", FromWire(wire)));
  ASSIGN_OR_RETURN(const AlterReply reply, engine.AlterTable(request));
  v1::TableInfo info = ToWire(*reply.table);
  info.set_unaltered(!reply.altered);
  return Encode(info);
}

Encoded Handle(Engine& engine, const v1::RenameTableRequest& wire) {
  const std::span tags(wire.tags().data(), wire.tags_size());
  return EncodeReply(
      engine.RenameTable({wire.name(), wire.new_name(), wire.replace(), tags, wire.request_id()}));
}

Encoded Handle(Engine& engine, const v1::DropTableRequest& wire) {
  return EncodeReply(engine.DropTable(wire.name(), wire.request_id()));
}

Encoded Handle(Engine& engine, const v1::GetTableRequest& wire) {
  return EncodeTable(engine.FindTable(wire.name()));
}

Encoded Handle(Engine& engine, const v1::ListTablesRequest& wire) {
  constexpr int kFewTables = 256;
  if (wire.names().empty() || wire.names_size() > kFewTables) {
    RETURN_IF_ERROR(WorkScope::Check(WorkScope::kLong));
  }
  v1::ListTablesReply reply;
  reply.set_importing(engine.is_importing());  // before the tables, so that none is missed
  // Each name once, so that a small request cannot ask for a huge reply.
  for (const std::string& name : std::set(wire.names().begin(), wire.names().end())) {
    const absl::StatusOr<TablePtr> table = engine.FindTable(name);
    if (!table.ok() && !wire.missing_ok()) return table.status();
    if (table.ok()) *reply.add_tables() = ToWire(**table);
  }
  if (!wire.names().empty()) return Encode(reply);
  for (const TablePtr& table : engine.ListTables()) *reply.add_tables() = ToWire(*table);
  return Encode(reply);
}

Encoded Handle(Engine& /*engine*/, const v1::ListOpsRequest& /*wire*/) {
  v1::ListOpsReply reply;
  for (const OpDef& op : AllOps()) *reply.add_ops() = ToWire(op);
  return Encode(reply);
}

// A method whose request has no tensors.
template <typename Wire>
Encoded Plain(Engine& engine, grpc::ByteBuffer& buffer) {
  Wire wire;
  RETURN_IF_ERROR(Decode(buffer, wire).status());
  return Handle(engine, wire);
}

// A method whose request has tensors, and which is one call of the engine.
template <typename Wire, auto kCall>
Encoded WithTensors(Engine& engine, grpc::ByteBuffer& buffer) {
  OnStack<Wire> wire;
  ASSIGN_OR_RETURN(std::vector<NamedTensor> tensors, Decode(buffer, *wire));
  buffer.Clear();
  ASSIGN_OR_RETURN(auto request, FromWire(*wire));
  RETURN_IF_ERROR(SetTensors(request, std::move(tensors)));
  if constexpr (requires { request.room; }) {
    const Region region = Caller::SharedRegion();
    request.room = region.data;
    request.room_bytes = region.size;
  }
  return EncodeReply((engine.*kCall)(request));
}

}  // namespace

std::span<const Method> NativeMethods() {
  using enum Access;
  static const Method kMethods[] = {
      {"/sparseops.v1.SparseOps/CreateTable", "create_table", kAdmin,
       Plain<v1::CreateTableRequest>},
      {"/sparseops.v1.SparseOps/AlterTable", "alter_table", kAdmin, Plain<v1::AlterTableRequest>},
      {"/sparseops.v1.SparseOps/RenameTable", "rename_table", kAdmin,
       Plain<v1::RenameTableRequest>},
      {"/sparseops.v1.SparseOps/DropTable", "drop_table", kAdmin, Plain<v1::DropTableRequest>},
      {"/sparseops.v1.SparseOps/GetTable", "get_table", kRead, Plain<v1::GetTableRequest>},
      {"/sparseops.v1.SparseOps/ListTables", "list_tables", kRead, Plain<v1::ListTablesRequest>},
      {"/sparseops.v1.SparseOps/Lookup", "lookup", kRead,
       WithTensors<v1::LookupRequest, &Engine::Lookup>},
      {"/sparseops.v1.SparseOps/Update", "update", kWrite,
       WithTensors<v1::UpdateRequest, &Engine::Update>},
      {"/sparseops.v1.SparseOps/Read", "read", kRead, WithTensors<v1::ReadRequest, &Engine::Read>},
      {"/sparseops.v1.SparseOps/Write", "write", kWrite,
       WithTensors<v1::WriteRequest, &Engine::Write>},
      {"/sparseops.v1.SparseOps/Delete", "delete", kWrite,
       WithTensors<v1::DeleteRequest, &Engine::Delete>},
      {"/sparseops.v1.SparseOps/CallOp", "op", kRead,
       WithTensors<v1::CallOpRequest, &Engine::CallOp>},
      {"/sparseops.v1.SparseOps/RunProgram", "program", kRead,
       WithTensors<v1::RunProgramRequest, &Engine::RunReadOnlyProgram>},
      {"/sparseops.v1.SparseOps/RunUpdateProgram", "update_program", kWrite,
       WithTensors<v1::RunProgramRequest, &Engine::RunProgram>},
      {"/sparseops.v1.SparseOps/ListOps", "list_ops", kRead, Plain<v1::ListOpsRequest>},
  };
  return kMethods;
}

}  // namespace sparseops
