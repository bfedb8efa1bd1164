#include "client/cpp/client.h"

#include <climits>

#include "client/cpp/connection.h"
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

// One call, from messages to messages.
struct Rpc {
  absl::StatusOr<std::vector<NamedTensor>> Run(const MessageLite& request, MessageLite& reply,
                                               const Tensor* into = nullptr) const {
    constexpr int64_t kMaxTensorBytes = INT_MAX - 2 * kMaxFieldBytes;
    int64_t bytes = 0;
    for (const auto& [name, tensor] : tensors) {
      ASSIGN_OR_RETURN(const int64_t size, Within(name, ByteSize(tensor.dtype(), tensor.shape())));
      if ((bytes += size) > kMaxTensorBytes) {
        return absl::ResourceExhaustedError(
            Cat(name, " brings the request to ", bytes, " bytes; no message can reach 2 GiB"));
      }
    }
    grpc::ByteBuffer message = Encode(request, tensors);
    if (!encoded_fields.empty()) message = Prefixed(encoded_fields, message);
    ASSIGN_OR_RETURN(const grpc::ByteBuffer buffer, connection.Call(method, message, options));
    return DecodeReply(buffer, reply, into);
  }

  // `count` is how many outputs the caller is promised, if it knows.
  absl::StatusOr<Outputs> RunForOutputs(const MessageLite& request, std::optional<size_t> count,
                                        const Tensor* into = nullptr) const {
    v1::TensorsReply reply;
    ASSIGN_OR_RETURN(std::vector<NamedTensor> named, Run(request, reply, into));
    if (count && named.size() != *count) {
      return absl::InternalError(
          Cat("the server's reply has ", named.size(), " tensors, not ", *count));
    }
    Outputs outputs{.device = reply.device(),
                    .versions = {reply.versions().begin(), reply.versions().end()},
                    .repeated = reply.repeated()};
    outputs.tensors.reserve(named.size());
    for (NamedTensor& output : named) outputs.tensors.push_back(std::move(output.tensor));
    return outputs;
  }

  template <typename Request>
  absl::Status RunWithId(Request& request, const std::string& id, MessageLite& reply) const {
    request.set_request_id(id.empty() ? NewRequestId() : id);
    const absl::Status status = Run(request, reply).status();
    return status.ok() ? status : WithRequestId(status, request.request_id());
  }

  template <typename Request>
  absl::StatusOr<Change> RunChange(Request& request, const std::string& id) const {
    v1::ChangeReply reply;
    RETURN_IF_ERROR(RunWithId(request, id, reply));
    return Change{request.request_id(), reply.device(), reply.repeated()};
  }

  const Connection& connection;
  const ClientOptions& options;
  Method method;
  std::vector<NamedTensor> tensors;
  std::string_view encoded_fields;  // more of the request
};

}  // namespace

absl::StatusOr<Client> Client::Connect(const std::string& address, ClientOptions options) {
  ASSIGN_OR_RETURN(auto connection, Connection::Open(address));
  return Client(std::move(connection), std::move(options));
}

Client Client::WithTimeout(Timeout timeout) const {
  Client client = *this;
  client.options_.timeout = timeout;
  return client;
}

absl::StatusOr<TableInfo> Client::CreateTable(const std::string& name, const TableSpec& spec,
                                              const CreateOptions& options) const {
  v1::CreateTableRequest request;
  request.set_name(name);
  ToMessage(spec, *request.mutable_spec());
  request.set_device(options.device);
  request.set_exist_ok(options.exist_ok);
  v1::TableInfo reply;
  const Rpc rpc{*connection_, options_, Method::kCreateTable};
  RETURN_IF_ERROR(rpc.RunWithId(request, options.request_id, reply));
  return FromMessage(reply);
}

absl::StatusOr<TableInfo> Client::AlterTable(const std::string& name, const TableChanges& changes,
                                             const ChangeOptions& options) const {
  v1::AlterTableRequest request;
  request.set_name(name);
  ToMessage(changes, request);
  v1::TableInfo reply;
  const Rpc rpc{*connection_, options_, Method::kAlterTable};
  RETURN_IF_ERROR(rpc.RunWithId(request, options.request_id, reply));
  return FromMessage(reply);
}

absl::StatusOr<Change> Client::DropTable(const std::string& name,
                                         const ChangeOptions& options) const {
  v1::DropTableRequest request;
  request.set_name(name);
  return Rpc{*connection_, options_, Method::kDropTable}.RunChange(request, options.request_id);
}

absl::StatusOr<TableInfo> Client::GetTable(const std::string& name) const {
  v1::GetTableRequest request;
  request.set_name(name);
  v1::TableInfo reply;
  const Rpc rpc{*connection_, options_, Method::kGetTable};
  RETURN_IF_ERROR(rpc.Run(request, reply).status());
  return FromMessage(reply);
}

absl::StatusOr<std::vector<TableInfo>> Client::ListTables() const {
  v1::ListTablesReply reply;
  const Rpc rpc{*connection_, options_, Method::kListTables};
  RETURN_IF_ERROR(rpc.Run(v1::ListTablesRequest(), reply).status());
  std::vector<TableInfo> tables;
  for (const v1::TableInfo& table : reply.tables()) {
    ASSIGN_OR_RETURN(tables.emplace_back(), FromMessage(table));
  }
  return tables;
}

absl::StatusOr<Outputs> Client::Lookup(const Batch& batch, const LookupOptions& options) const {
  const Tensor* out = options.out ? &*options.out : nullptr;
  if (out && HasOutputPerFeature(batch.features)) {
    return Invalid("lookup: out cannot be used with the pooling none");
  }
  if (out) RETURN_IF_ERROR(CheckDType("lookup: out", *out, {options.dtype}));

  OnStack<v1::LookupRequest> request;
  ToMessage(batch.features, options.missing, options.dtype, *request);
  Rpc rpc{*connection_, options_, Method::kLookup};
  AddTensors(batch, rpc.tensors);
  ASSIGN_OR_RETURN(Outputs outputs, rpc.RunForOutputs(*request, OutputCount(batch.features), out));
  if (out) RETURN_IF_ERROR(CheckShape("lookup: out", *out, outputs.tensors[0].shape()));
  return outputs;
}

absl::StatusOr<Change> Client::Update(const Batch& batch, std::span<const Tensor> grads,
                                      const UpdateOptions& options) const {
  OnStack<v1::UpdateRequest> request;
  ToMessage(batch.features, options.lr, options.in_order, *request);
  Rpc rpc{*connection_, options_, Method::kUpdate};
  AddTensors(batch, rpc.tensors);
  for (const Tensor& grad : grads) rpc.tensors.push_back({"grad", grad});
  return rpc.RunChange(*request, options.request_id);
}

absl::StatusOr<Outputs> Client::Read(const std::string& table, const Tensor& keys,
                                     const ReadOptions& options) const {
  v1::ReadRequest request;
  request.set_table(table);
  request.set_slot(options.slot);
  request.set_missing(static_cast<v1::Missing>(options.missing));
  const Rpc rpc{*connection_, options_, Method::kRead, {{"keys", Narrowed(keys)}}};
  return rpc.RunForOutputs(request, 1);
}

absl::StatusOr<Change> Client::Write(const std::string& table, const Tensor& keys,
                                     const Tensor& rows, const WriteOptions& options) const {
  v1::WriteRequest request;
  request.set_table(table);
  request.set_slot(options.slot);
  const Rpc rpc{*connection_, options_, Method::kWrite, {{"keys", Narrowed(keys)}, {"rows", rows}}};
  return rpc.RunChange(request, options.request_id);
}

absl::StatusOr<Change> Client::Delete(const std::string& table, const Tensor& keys,
                                      const ChangeOptions& options) const {
  v1::DeleteRequest request;
  request.set_table(table);
  const Rpc rpc{*connection_, options_, Method::kDelete, {{"keys", Narrowed(keys)}}};
  return rpc.RunChange(request, options.request_id);
}

absl::StatusOr<Outputs> Client::Run(const Program& program, std::vector<NamedTensor> inputs,
                                    const RunOptions& options) const {
  RETURN_IF_ERROR(CheckInputs(program.inputs_, inputs));
  // The server knows a repeat by its tensors, in order.
  std::ranges::sort(inputs, {}, &NamedTensor::name);
  inputs.insert(inputs.end(), program.constants_.begin(), program.constants_.end());
  v1::RunProgramRequest request;
  request.set_device(options.device);
  if (program.updates_) {
    request.set_request_id(options.request_id.empty() ? NewRequestId() : options.request_id);
  }
  const Method method = program.updates_ ? Method::kRunUpdateProgram : Method::kRunProgram;
  const Rpc rpc{*connection_, options_, method, std::move(inputs), program.encoded_};
  absl::StatusOr<Outputs> outputs = rpc.RunForOutputs(request, program.outputs_);
  if (outputs.ok() || !program.updates_) return outputs;
  return WithRequestId(outputs.status(), request.request_id());
}

absl::StatusOr<Outputs> Client::CallOp(const std::string& op,
                                       const std::vector<NamedTensor>& inputs,
                                       const Attributes& attributes,
                                       const std::string& device) const {
  v1::CallOpRequest request;
  request.set_op(op);
  ToWire(attributes, *request.mutable_attributes());
  request.set_device(device);
  return Rpc{*connection_, options_, Method::kCallOp, inputs}.RunForOutputs(request, std::nullopt);
}

absl::StatusOr<std::vector<OpInfo>> Client::ListOps() const {
  v1::ListOpsReply reply;
  const Rpc rpc{*connection_, options_, Method::kListOps};
  RETURN_IF_ERROR(rpc.Run(v1::ListOpsRequest(), reply).status());
  std::vector<OpInfo> ops;
  for (const v1::OpInfo& op : reply.ops()) ops.push_back(FromMessage(op));
  return ops;
}

}  // namespace sparseops::client
