#include "client/cpp/internal/planner.h"

#include "client/cpp/internal/fan_out.h"
#include "client/cpp/internal/messages.h"
#include "client/cpp/internal/rename.h"
#include "client/cpp/internal/scatter.h"
#include "client/cpp/internal/sharded.h"
#include "common/wire/codec.h"
#include "common/wire/convert.h"
#include "common/wire/on_stack.h"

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

// The table, from the replies of all shards to its creation or alteration.
absl::StatusOr<TableInfo> MergeInfo(const Replies& replies) {
  RETURN_IF_ERROR(CheckApplied(replies));
  TableInfo whole;
  std::optional<uint64_t> origin;
  for (const auto& buffer : replies) {
    v1::TableInfo reply;
    RETURN_IF_ERROR(DecodeReply(*buffer, reply).status());
    if (std::exchange(origin, reply.origin()).value_or(reply.origin()) != reply.origin()) {
      return absl::UnavailableError(Cat("table ", Quoted(reply.name()), " was replaced meanwhile"));
    }
    ASSIGN_OR_RETURN(const TableInfo share, FromMessage(reply));
    AddShare(whole, share);
  }
  return whole;
}

Plan<TableInfo> AskInfo(const Cluster& cluster, Method method, const MessageLite& request) {
  return Ask<TableInfo>(cluster, method, Encode(request), MergeInfo);
}

Plan<TableInfo> TotalOf(const Cluster& cluster, const std::string& name) {
  constexpr Disagreement kAllowed = Disagreement::kFiles;
  return Survey::Of<TableInfo>(cluster, {name}, Survey::Within(kAllowed),
                               [name](const absl::StatusOr<Findings>& findings) -> Plan<TableInfo> {
                                 RETURN_IF_ERROR(findings.status());
                                 ASSIGN_OR_RETURN(const Shares* shares,
                                                  Find(*findings, name, kAllowed));
                                 return shares->Total();
                               });
}

// One shard goes first, and so picks the winner among clients that create or import a name at once.
Plan<TableInfo> CreateFrom(const Cluster& cluster, int leader, v1::CreateTableRequest request) {
  request.set_origin(NewOrigin());
  Round first = {Method::kCreateTable, {{leader, Encode(request)}}};
  return {std::move(first), [&cluster, request](const Replies& replies) mutable -> Plan<TableInfo> {
            RETURN_IF_ERROR(replies[0].status());
            v1::TableInfo winner;
            RETURN_IF_ERROR(DecodeReply(*replies[0], winner).status());
            // Only a table that is as it was created can be given new shares.
            if (winner.changes() > 0) return TotalOf(cluster, request.name());
            request.set_origin(winner.origin());
            *request.mutable_spec() = winner.spec();  // it may have defaults that this call omits
            request.set_exist_ok(true);
            return {ToEveryShard(cluster, Method::kCreateTable, Encode(request)), MergeInfo};
          }};
}

Plan<TableInfo> CreateOnShards(const Cluster& cluster, const v1::CreateTableRequest& request) {
  const auto is_settled = [](const Shares& shares) {
    return shares.disagreement() <= Disagreement::kFiles || shares.IsHalfCreated();
  };
  const auto create = [&cluster, request,
                       is_settled](const absl::StatusOr<Findings>& findings) -> Plan<TableInfo> {
    RETURN_IF_ERROR(findings.status());
    if (findings->empty()) return CreateFrom(cluster, 0, request);
    const Shares& shares = findings->begin()->second;
    if (is_settled(shares)) return CreateFrom(cluster, shares.reference_shard(), request);
    return Within("create_table", Find(*findings, request.name(), Disagreement::kNone).status());
  };
  return Survey::Of<TableInfo>(cluster, {request.name()}, is_settled, create);
}

Plan<TableInfo> AlterOnShards(const Cluster& cluster, const v1::AlterTableRequest& request) {
  const auto make_request = [request](const Scatter::Part& to) {
    v1::AlterTableRequest own = request;
    Expect(*to.current[0], to.shard, *own.mutable_expected());
    return Encode(own);
  };
  const auto check = [](const Known& /*tables*/) { return absl::OkStatus(); };
  return Scatter::Start(
             cluster, {"alter_table", Method::kAlterTable, {{request.name()}}, check, make_request})
      .AndThen<TableInfo>([&cluster, name = request.name()](const Replies& replies) {
        return replies.empty() ? TotalOf(cluster, name) : Plan<TableInfo>(MergeInfo(replies));
      });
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
    return is_sharded() ? CreateOnShards(cluster, request)
                        : AskInfo(cluster, Method::kCreateTable, request);
  });
}

Plan<TableInfo> Planner::AlterTable(const std::string& name, const TableChanges& changes,
                                    const ChangeOptions& options) const {
  v1::AlterTableRequest request;
  request.set_name(name);
  ToMessage(changes, request);
  return AsChange(setting_.cluster, request, options.request_id, [&] {
    return is_sharded() ? AlterOnShards(setting_.cluster, request)
                        : AskInfo(setting_.cluster, Method::kAlterTable, request);
  });
}

Plan<Change> Planner::RenameTable(const std::string& name, const std::string& new_name,
                                  const RenameOptions& options) const {
  v1::RenameTableRequest request;
  request.set_name(name);
  request.set_new_name(new_name);
  request.set_replace(options.replace);
  return AsChange(setting_.cluster, request, options.request_id, [&] {
    if (is_sharded()) return RenameOnShards(setting_.cluster, request);
    return Ask<Change>(
        setting_.cluster, Method::kRenameTable, Encode(request),
        [id = request.request_id()](const Replies& replies) { return MergeChange(replies, id); });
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
    const Round round = ToEveryShard(setting_.cluster, Method::kDropTable, Encode(request));
    if (!is_sharded()) return Plan<Change>(round, then);
    // Asking first shows that every shard is there, and in its place in the list.
    return Survey::Of<Change>(
        setting_.cluster, {name}, Survey::Within(Disagreement::kRows),
        [round, then](const absl::StatusOr<Findings>& findings) -> Plan<Change> {
          RETURN_IF_ERROR(findings.status());
          return {round, then};
        });
  });
}

Plan<TableInfo> Planner::GetTable(const std::string& name) const {
  v1::GetTableRequest request;
  request.set_name(name);
  return is_sharded() ? TotalOf(setting_.cluster, name)
                      : AskInfo(setting_.cluster, Method::kGetTable, request);
}

Plan<std::vector<TableInfo>> Planner::ListTables() const {
  const auto then = [](const absl::StatusOr<Findings>& findings) -> Plan<std::vector<TableInfo>> {
    RETURN_IF_ERROR(findings.status());
    std::vector<TableInfo> tables;
    for (const auto& [name, shares] : *findings) {
      ASSIGN_OR_RETURN(tables.emplace_back(), shares.Total());
    }
    return tables;
  };
  return Survey::Of<std::vector<TableInfo>>(setting_.cluster, {},
                                            Survey::Within(Disagreement::kFiles), then);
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
