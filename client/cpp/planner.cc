#include "client/cpp/planner.h"

#include <climits>

#include "client/cpp/messages.h"
#include "proto/codec.h"
#include "proto/convert.h"
#include "proto/on_stack.h"

namespace sparseops::client {
namespace {

using google::protobuf::MessageLite;

// Two protobuf messages, one after the other, read as one with the fields of both.
grpc::ByteBuffer Prefixed(std::string_view prefix, const grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  buffer.Dump(&slices);
  slices.emplace(slices.begin(), prefix.data(), prefix.size());
  return {slices.data(), slices.size()};
}

absl::Status CheckInputs(std::span<const std::string> names, std::span<const NamedTensor> inputs) {
  for (const NamedTensor& input : inputs) {
    if (std::ranges::count(names, input.name) > 0) continue;
    return Invalid("program: it has no input ", Quoted(input.name));
  }
  for (const std::string& name : names) {
    if (std::ranges::count(inputs, name, &NamedTensor::name) == 1) continue;
    return Invalid("program: input ", Quoted(name), " must be given once");
  }
  return absl::OkStatus();
}

std::string IdOrNew(const std::string& id) { return id.empty() ? NewRequestId() : id; }

// One request, whose reply `finish` turns into the result.
template <typename T, typename Finish>
Plan<T> Ask(Method method, absl::StatusOr<grpc::ByteBuffer> message, Finish finish) {
  RETURN_IF_ERROR(message.status());
  Round round = {method, std::vector<Request>(1)};
  round.requests[0].message.Swap(&*message);
  return {std::move(round), [finish = std::move(finish)](const Replies& replies) -> Plan<T> {
            RETURN_IF_ERROR(replies[0].status());
            return finish(*replies[0]);
          }};
}

absl::StatusOr<TableInfo> DecodeInfo(const grpc::ByteBuffer& buffer) {
  v1::TableInfo reply;
  RETURN_IF_ERROR(DecodeReply(buffer, reply).status());
  return FromMessage(reply);
}

template <typename Message>
Plan<TableInfo> ChangeTable(Method method, Message& request, const std::string& id) {
  request.set_request_id(IdOrNew(id));
  return Ask<TableInfo>(method, EncodeRequest(request), DecodeInfo).OfChange(request.request_id());
}

template <typename Message>
Plan<Change> AskChange(Method method, Message& request, const std::string& given_id,
                       std::span<const NamedTensor> tensors = {}) {
  const std::string id = IdOrNew(given_id);
  request.set_request_id(id);
  const auto finish = [id](const grpc::ByteBuffer& buffer) -> absl::StatusOr<Change> {
    v1::ChangeReply reply;
    RETURN_IF_ERROR(DecodeReply(buffer, reply).status());
    return Change{id, reply.device(), reply.repeated()};
  };
  return Ask<Change>(method, EncodeRequest(request, tensors), finish).OfChange(id);
}

// `count` is how many outputs the caller is promised, if it knows.
Plan<Outputs> AskOutputs(Method method, absl::StatusOr<grpc::ByteBuffer> message,
                         std::optional<size_t> count, std::optional<Tensor> out = std::nullopt) {
  const auto finish = [count, out](const grpc::ByteBuffer& buffer) -> absl::StatusOr<Outputs> {
    v1::TensorsReply reply;
    ASSIGN_OR_RETURN(Outputs outputs, DecodeOutputs(buffer, reply, count, out ? &*out : nullptr));
    if (out) RETURN_IF_ERROR(CheckShape("lookup: out", *out, outputs.tensors[0].shape()));
    return outputs;
  };
  return Ask<Outputs>(method, std::move(message), finish);
}

}  // namespace

Plan<TableInfo> Planner::CreateTable(const std::string& name, const TableSpec& spec,
                                     const CreateOptions& options) const {
  v1::CreateTableRequest request;
  request.set_name(name);
  ToMessage(spec, *request.mutable_spec());
  request.set_device(options.device);
  request.set_exist_ok(options.exist_ok);
  return ChangeTable(Method::kCreateTable, request, options.request_id);
}

Plan<TableInfo> Planner::AlterTable(const std::string& name, const TableChanges& changes,
                                    const ChangeOptions& options) const {
  v1::AlterTableRequest request;
  request.set_name(name);
  ToMessage(changes, request);
  return ChangeTable(Method::kAlterTable, request, options.request_id);
}

Plan<Change> Planner::DropTable(const std::string& name, const ChangeOptions& options) const {
  v1::DropTableRequest request;
  request.set_name(name);
  return AskChange(Method::kDropTable, request, options.request_id);
}

Plan<TableInfo> Planner::GetTable(const std::string& name) const {
  v1::GetTableRequest request;
  request.set_name(name);
  return Ask<TableInfo>(Method::kGetTable, EncodeRequest(request), DecodeInfo);
}

Plan<std::vector<TableInfo>> Planner::ListTables() const {
  const auto finish = [](const grpc::ByteBuffer& buffer) -> absl::StatusOr<std::vector<TableInfo>> {
    v1::ListTablesReply reply;
    RETURN_IF_ERROR(DecodeReply(buffer, reply).status());
    std::vector<TableInfo> tables;
    for (const v1::TableInfo& table : reply.tables()) {
      ASSIGN_OR_RETURN(tables.emplace_back(), FromMessage(table));
    }
    return tables;
  };
  return Ask<std::vector<TableInfo>>(Method::kListTables, Encode(v1::ListTablesRequest()), finish);
}

Plan<Outputs> Planner::Lookup(const Batch& batch, const LookupOptions& options) const {
  if (options.out) {
    if (HasOutputPerFeature(batch.features)) {
      return Invalid("lookup: out cannot be used with the pooling none");
    }
    RETURN_IF_ERROR(CheckDType("lookup: out", *options.out, {options.dtype}));
  }
  OnStack<v1::LookupRequest> request;
  ToMessage(batch.features, options.missing, options.dtype, *request);
  std::vector<NamedTensor> tensors;
  AddTensors(batch, tensors);
  return AskOutputs(Method::kLookup, EncodeRequest(*request, tensors), OutputCount(batch.features),
                    options.out);
}

Plan<Change> Planner::Update(const Batch& batch, std::span<const Tensor> grads,
                             const UpdateOptions& options) const {
  OnStack<v1::UpdateRequest> request;
  ToMessage(batch.features, options.lr, options.in_order, *request);
  std::vector<NamedTensor> tensors;
  AddTensors(batch, tensors);
  for (const Tensor& grad : grads) tensors.push_back({"grad", grad});
  return AskChange(Method::kUpdate, *request, options.request_id, tensors);
}

Plan<Outputs> Planner::Read(const std::string& table, const Tensor& keys,
                            const ReadOptions& options) const {
  v1::ReadRequest request;
  request.set_table(table);
  request.set_slot(options.slot);
  request.set_missing(static_cast<v1::Missing>(options.missing));
  const NamedTensor tensors[] = {{"keys", Narrowed(keys)}};
  return AskOutputs(Method::kRead, EncodeRequest(request, tensors), 1);
}

Plan<Change> Planner::Write(const std::string& table, const Tensor& keys, const Tensor& rows,
                            const WriteOptions& options) const {
  v1::WriteRequest request;
  request.set_table(table);
  request.set_slot(options.slot);
  const NamedTensor tensors[] = {{"keys", Narrowed(keys)}, {"rows", rows}};
  return AskChange(Method::kWrite, request, options.request_id, tensors);
}

Plan<Change> Planner::Delete(const std::string& table, const Tensor& keys,
                             const ChangeOptions& options) const {
  v1::DeleteRequest request;
  request.set_table(table);
  const NamedTensor tensors[] = {{"keys", Narrowed(keys)}};
  return AskChange(Method::kDelete, request, options.request_id, tensors);
}

Plan<Outputs> Planner::Run(const Program& program, std::vector<NamedTensor> inputs,
                           const RunOptions& options) const {
  RETURN_IF_ERROR(CheckInputs(program.inputs_, inputs));
  // The server knows a repeat by its tensors, in order.
  std::ranges::sort(inputs, {}, &NamedTensor::name);
  inputs.insert(inputs.end(), program.constants_.begin(), program.constants_.end());
  v1::RunProgramRequest request;
  request.set_device(options.device);
  if (program.updates_) request.set_request_id(IdOrNew(options.request_id));
  ASSIGN_OR_RETURN(const grpc::ByteBuffer message, EncodeRequest(request, inputs));
  const Method method = program.updates_ ? Method::kRunUpdateProgram : Method::kRunProgram;
  return AskOutputs(method, Prefixed(program.encoded_, message), program.outputs_)
      .OfChange(request.request_id());
}

Plan<Outputs> Planner::CallOp(const std::string& op, const std::vector<NamedTensor>& inputs,
                              const Attributes& attributes, const std::string& device) const {
  v1::CallOpRequest request;
  request.set_op(op);
  ToWire(attributes, *request.mutable_attributes());
  request.set_device(device);
  return AskOutputs(Method::kCallOp, EncodeRequest(request, inputs), std::nullopt);
}

Plan<std::vector<OpInfo>> Planner::ListOps() const {
  const auto finish = [](const grpc::ByteBuffer& buffer) -> absl::StatusOr<std::vector<OpInfo>> {
    v1::ListOpsReply reply;
    RETURN_IF_ERROR(DecodeReply(buffer, reply).status());
    std::vector<OpInfo> ops;
    for (const v1::OpInfo& op : reply.ops()) ops.push_back(FromMessage(op));
    return ops;
  };
  return Ask<std::vector<OpInfo>>(Method::kListOps, Encode(v1::ListOpsRequest()), finish);
}

}  // namespace sparseops::client
