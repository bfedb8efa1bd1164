#include "client/cpp/planner.h"

#include <map>

#include "client/cpp/fan_out.h"
#include "client/cpp/messages.h"
#include "client/cpp/sharded.h"
#include "proto/codec.h"
#include "proto/convert.h"
#include "proto/on_stack.h"

namespace sparseops::client {
namespace {

using google::protobuf::MessageLite;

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

// Gives the request its id, and makes the plan of a change with `make`.
template <typename Message, typename Make>
auto AsChange(const Cluster& cluster, Message& request, const std::string& id, Make make)
    -> decltype(make()) {
  RETURN_IF_ERROR(CheckReplicable(cluster, /*read_only=*/false));
  request.set_request_id(id.empty() ? NewRequestId() : id);
  return make().OfChange(request.request_id());
}

// One request to any shard, whose reply `finish` turns into the result.
template <typename T, typename Finish>
Plan<T> Ask(const Cluster& cluster, Method method, absl::StatusOr<grpc::ByteBuffer> message,
            Finish finish) {
  RETURN_IF_ERROR(message.status());
  Round round = {method, std::vector<Request>(1)};
  round.requests[0].shard = cluster.AnyShard();
  round.requests[0].message.Swap(&*message);
  return {std::move(round), [finish = std::move(finish)](const Replies& replies) -> Plan<T> {
            RETURN_IF_ERROR(replies[0].status());
            return finish(replies);
          }};
}

// Makes a change with `change`, unless the list of addresses is wrong.
template <typename T>
Plan<T> OnceConfirmed(const Cluster& cluster, const std::function<Plan<T>()>& change) {
  if (cluster.shards() == 1 || cluster.confirmed()) return change();
  return {ToEveryShard(cluster, Method::kListTables, Encode(v1::ListTablesRequest())),
          [&cluster, change](const Replies& replies) -> Plan<T> {
            RETURN_IF_ERROR(CheckAnswered(replies));
            cluster.confirmed() = true;
            return change();
          }};
}

template <typename T>
Plan<T> ChangeEveryShard(const Cluster& cluster, Method method, const MessageLite& request,
                         const typename Plan<T>::Then& then) {
  const Round round = ToEveryShard(cluster, method, Encode(request));
  return OnceConfirmed<T>(cluster, [round, then] { return Plan<T>(round, then); });
}

absl::StatusOr<TableInfo> MergeInfo(const Replies& replies) {
  RETURN_IF_ERROR(CheckAnswered(replies));
  TableInfo whole;
  for (const auto& buffer : replies) {
    v1::TableInfo reply;
    RETURN_IF_ERROR(DecodeReply(*buffer, reply).status());
    ASSIGN_OR_RETURN(const TableInfo share, FromMessage(reply));
    AddShare(whole, share);
  }
  return whole;
}

Plan<TableInfo> MergeChangedInfo(const Replies& replies) {
  RETURN_IF_ERROR(CheckApplied(replies));
  return MergeInfo(replies);
}

// Rounds that go on until an import has reached every shard.
Plan<TableInfo> AwaitImport(const Cluster& cluster, const std::string& name, bool waited = false) {
  v1::GetTableRequest request;
  request.set_name(name);
  Round round = ToEveryShard(cluster, Method::kGetTable, Encode(request));
  round.delay = std::chrono::milliseconds(waited ? 20 : 0);
  return {std::move(round), [&cluster, name, waited](const Replies& replies) -> Plan<TableInfo> {
            absl::StatusOr<TableInfo> info = MergeInfo(replies);
            if (absl::IsNotFound(info.status()) && replies[0].ok())
              return AwaitImport(cluster, name, true);
            if (!waited || !absl::IsDeadlineExceeded(info.status())) return info;
            return absl::UnavailableError(
                Cat("create_table: an import of table ", Quoted(name),
                    " has reached only some shards; complete it, or drop the table"));
          }};
}

// Shard 0 goes first, and so picks the winner among clients that create or import one name at once.
Plan<TableInfo> CreateOnShards(const Cluster& cluster, const v1::CreateTableRequest& request) {
  const Round everywhere = ToEveryShard(cluster, Method::kCreateTable, Encode(request));
  // The rest of an imported table is its importer's to put in place. A read gives the origin.
  const auto after_read = [&cluster, everywhere,
                           name = request.name()](const Replies& replies) -> Plan<TableInfo> {
    RETURN_IF_ERROR(PartlyApplied(replies[0].status(), {0}, cluster.shards()));
    v1::TensorsReply reply;
    RETURN_IF_ERROR(DecodeReply(*replies[0], reply).status());
    if (!reply.origins().empty() && reply.origins(0) != 0) return AwaitImport(cluster, name);
    return {everywhere, MergeChangedInfo};
  };
  const auto after_first = [request, everywhere,
                            after_read](const Replies& replies) -> Plan<TableInfo> {
    RETURN_IF_ERROR(replies[0].status());
    if (!request.exist_ok()) return {everywhere, MergeChangedInfo};
    v1::ReadRequest read;
    read.set_table(request.name());
    const NamedTensor no_keys[] = {{"keys", Tensor::Of<int64_t>({})}};
    return {Round{Method::kRead, {{0, Encode(read, no_keys)}}}, after_read};
  };
  return {Round{Method::kCreateTable, {everywhere.requests[0]}}, after_first};
}

template <typename Message>
Plan<Change> AskChange(const Cluster& cluster, Method method, const Message& request,
                       std::span<const NamedTensor> tensors) {
  return Ask<Change>(
      cluster, method, EncodeRequest(request, tensors),
      [id = request.request_id()](const Replies& replies) { return MergeChange(replies, id); });
}

// `count` is how many outputs the caller is promised, if it knows.
Plan<Outputs> AskOutputs(const Cluster& cluster, Method method,
                         absl::StatusOr<grpc::ByteBuffer> message, std::optional<size_t> count,
                         const std::optional<Tensor>& out = std::nullopt) {
  const auto finish = [&cluster, count, out](const Replies& replies) -> absl::StatusOr<Outputs> {
    v1::TensorsReply reply;
    ASSIGN_OR_RETURN(Outputs outputs,
                     DecodeOutputs(*replies[0], reply, count, out ? &*out : nullptr));
    RETURN_IF_ERROR(CheckReplicable(cluster, reply.read_only() || reply.versions().empty()));
    if (out) RETURN_IF_ERROR(CheckShape("lookup: out", *out, outputs.tensors[0].shape()));
    return outputs;
  };
  return Ask<Outputs>(cluster, method, std::move(message), finish);
}

}  // namespace

Plan<TableInfo> Planner::CreateTable(const std::string& name, const TableSpec& spec,
                                     const CreateOptions& options) const {
  v1::CreateTableRequest request;
  request.set_name(name);
  ToMessage(spec, *request.mutable_spec());
  request.set_device(options.device);
  request.set_exist_ok(options.exist_ok);
  const Cluster& cluster = setting_.cluster;
  return AsChange(cluster, request, options.request_id, [&] {
    if (!is_sharded())
      return ChangeEveryShard<TableInfo>(cluster, Method::kCreateTable, request, MergeChangedInfo);
    return OnceConfirmed<TableInfo>(
        cluster, [&cluster, request] { return CreateOnShards(cluster, request); });
  });
}

Plan<TableInfo> Planner::AlterTable(const std::string& name, const TableChanges& changes,
                                    const ChangeOptions& options) const {
  v1::AlterTableRequest request;
  request.set_name(name);
  ToMessage(changes, request);
  return AsChange(setting_.cluster, request, options.request_id, [&] {
    return ChangeEveryShard<TableInfo>(setting_.cluster, Method::kAlterTable, request,
                                       MergeChangedInfo);
  });
}

Plan<Change> Planner::DropTable(const std::string& name, const ChangeOptions& options) const {
  v1::DropTableRequest request;
  request.set_name(name);
  return AsChange(setting_.cluster, request, options.request_id, [&] {
    const auto then = [id = request.request_id()](Replies replies) {
      // A creation that failed half-way has left the table on only some shards.
      const auto dropped = std::ranges::find_if(replies, &Replies::value_type::ok);
      for (auto& reply : replies) {
        if (dropped != replies.end() && absl::IsNotFound(reply.status())) reply = *dropped;
      }
      return MergeChange(replies, id);
    };
    return ChangeEveryShard<Change>(setting_.cluster, Method::kDropTable, request, then);
  });
}

Plan<TableInfo> Planner::GetTable(const std::string& name) const {
  v1::GetTableRequest request;
  request.set_name(name);
  return {ToEveryShard(setting_.cluster, Method::kGetTable, Encode(request)), MergeInfo};
}

Plan<std::vector<TableInfo>> Planner::ListTables() const {
  const auto then = [](const Replies& replies) -> Plan<std::vector<TableInfo>> {
    RETURN_IF_ERROR(CheckAnswered(replies));
    std::map<std::string, TableInfo> by_name;
    for (const auto& buffer : replies) {
      ASSIGN_OR_RETURN(const std::vector<TableInfo> shares, DecodeTables(*buffer));
      for (const TableInfo& share : shares) AddShare(by_name[share.name], share);
    }
    std::vector<TableInfo> tables;
    tables.reserve(by_name.size());
    for (auto& [name, table] : by_name) tables.push_back(std::move(table));
    return tables;
  };
  return {ToEveryShard(setting_.cluster, Method::kListTables, Encode(v1::ListTablesRequest())),
          then};
}

Plan<Outputs> Planner::Lookup(const Batch& batch, const LookupOptions& options) const {
  if (options.out) {
    if (HasOutputPerFeature(batch.features)) {
      return Invalid("lookup: out cannot be used with the pooling none");
    }
    RETURN_IF_ERROR(CheckDType("lookup: out", *options.out, {options.dtype}));
  }
  if (is_sharded()) return sharded::Lookup(setting_, batch, options);
  OnStack<v1::LookupRequest> request;
  ToMessage(batch.features, options.missing, options.dtype, *request);
  std::vector<NamedTensor> tensors;
  AddTensors(batch, tensors);
  return AskOutputs(setting_.cluster, Method::kLookup, EncodeRequest(*request, tensors),
                    OutputCount(batch.features), options.out);
}

Plan<Change> Planner::Update(const Batch& batch, std::span<const Tensor> grads,
                             const UpdateOptions& options) const {
  OnStack<v1::UpdateRequest> request;
  ToMessage(batch.features, options.lr, options.in_order, *request);
  return AsChange(setting_.cluster, *request, options.request_id, [&] {
    if (is_sharded()) return sharded::Update(setting_, *request, batch, grads);
    std::vector<NamedTensor> tensors;
    AddTensors(batch, tensors);
    for (const Tensor& grad : grads) tensors.push_back({"grad", grad});
    return AskChange(setting_.cluster, Method::kUpdate, *request, tensors);
  });
}

Plan<Outputs> Planner::Read(const std::string& table, const Tensor& keys,
                            const ReadOptions& options) const {
  v1::ReadRequest request;
  request.set_table(table);
  request.set_slot(options.slot);
  request.set_missing(static_cast<v1::Missing>(options.missing));
  if (is_sharded()) return sharded::Read(setting_, request, keys);
  const NamedTensor tensors[] = {{"keys", Narrowed(keys)}};
  return AskOutputs(setting_.cluster, Method::kRead, EncodeRequest(request, tensors), 1);
}

Plan<Change> Planner::Write(const std::string& table, const Tensor& keys, const Tensor& rows,
                            const WriteOptions& options) const {
  v1::WriteRequest request;
  request.set_table(table);
  request.set_slot(options.slot);
  return AsChange(setting_.cluster, request, options.request_id, [&] {
    if (is_sharded()) return sharded::Write(setting_, request, keys, rows);
    const NamedTensor tensors[] = {{"keys", Narrowed(keys)}, {"rows", rows}};
    return AskChange(setting_.cluster, Method::kWrite, request, tensors);
  });
}

Plan<Change> Planner::Delete(const std::string& table, const Tensor& keys,
                             const ChangeOptions& options) const {
  v1::DeleteRequest request;
  request.set_table(table);
  return AsChange(setting_.cluster, request, options.request_id, [&] {
    if (is_sharded()) return sharded::Delete(setting_, request, keys);
    const NamedTensor tensors[] = {{"keys", Narrowed(keys)}};
    return AskChange(setting_.cluster, Method::kDelete, request, tensors);
  });
}

Plan<Outputs> Planner::Run(const Program& program, std::vector<NamedTensor> inputs,
                           const RunOptions& options) const {
  if (is_sharded() && program.uses_tables_) {
    return absl::FailedPreconditionError(
        "program: it runs on one server, so it cannot use tables that are split over shards; call "
        "lookup and update, and give their arrays to a program of ops");
  }
  RETURN_IF_ERROR(CheckInputs(program.inputs_, inputs));
  // The server knows a repeat by its tensors, in order.
  std::ranges::sort(inputs, {}, &NamedTensor::name);
  inputs.insert(inputs.end(), program.constants_.begin(), program.constants_.end());
  v1::RunProgramRequest request;
  request.set_device(options.device);
  const auto ask = [&](Method method) -> Plan<Outputs> {
    ASSIGN_OR_RETURN(const grpc::ByteBuffer message, EncodeRequest(request, inputs));
    const grpc::Slice steps(program.encoded_);
    return AskOutputs(setting_.cluster, method, Join({&steps, 1}, message), program.outputs_);
  };
  if (!program.updates_) return ask(Method::kRunProgram);
  return AsChange(setting_.cluster, request, options.request_id,
                  [&] { return ask(Method::kRunUpdateProgram); });
}

Plan<Outputs> Planner::CallOp(const std::string& op, const std::vector<NamedTensor>& inputs,
                              const Attributes& attributes, const std::string& device) const {
  v1::CallOpRequest request;
  request.set_op(op);
  ToWire(attributes, *request.mutable_attributes());
  request.set_device(device);
  return AskOutputs(setting_.cluster, Method::kCallOp, EncodeRequest(request, inputs),
                    std::nullopt);
}

Plan<std::vector<OpInfo>> Planner::ListOps() const {
  const auto finish = [](const Replies& replies) -> absl::StatusOr<std::vector<OpInfo>> {
    v1::ListOpsReply reply;
    RETURN_IF_ERROR(DecodeReply(*replies[0], reply).status());
    std::vector<OpInfo> ops;
    for (const v1::OpInfo& op : reply.ops()) ops.push_back(FromMessage(op));
    return ops;
  };
  return Ask<std::vector<OpInfo>>(setting_.cluster, Method::kListOps, Encode(v1::ListOpsRequest()),
                                  finish);
}

}  // namespace sparseops::client
