#include "client/cpp/internal/planner.h"

#include "client/cpp/internal/encoding.h"
#include "client/cpp/internal/fan_out.h"
#include "client/cpp/internal/sharded.h"
#include "client/cpp/internal/survey.h"
#include "sparseops/client.h"

namespace sparseops::client {
namespace {

bool IsSharded(const PlanContext& context) { return context.cluster.shards() > 1; }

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

// Fills in an empty `request_id`, and then makes the plan of a change with `make_plan`.
template <typename MakePlan>
auto PlanChange(const PlanContext& context, std::string& request_id, MakePlan make_plan)
    -> decltype(make_plan()) {
  RETURN_IF_ERROR(CheckReplicable(context.cluster, /*read_only=*/false));
  if (request_id.empty()) request_id = NewRequestId();
  return make_plan().WithRequestId(request_id);
}

// Sends one request to any shard. Unless that fails, `finish` makes the result from the replies.
template <typename T, typename Finish>
Plan<T> SendOne(const PlanContext& context, Rpc rpc, Encoded message, Finish finish) {
  RETURN_IF_ERROR(message.status());
  Round round = {rpc};
  round.requests.push_back({context.cluster.AnyShard(), *std::move(message)});
  return {std::move(round), [finish = std::move(finish)](const Replies& replies) -> Plan<T> {
            RETURN_IF_ERROR(replies[0].status());
            return finish(replies);
          }};
}

Plan<Change> SendChange(const PlanContext& context, Rpc rpc, Encoded message,
                        const std::string& request_id) {
  return SendOne<Change>(context, rpc, std::move(message), [request_id](const Replies& replies) {
    return MergeChange(replies, request_id);
  });
}

// `count` is the number of outputs that the caller relies on, if it knows it.
Plan<Outputs> SendForOutputs(const PlanContext& context, Rpc rpc, Encoded message,
                             std::optional<size_t> count,
                             const std::optional<Tensor>& out = std::nullopt) {
  const auto finish = [&cluster = context.cluster, count,
                       out](const Replies& replies) -> absl::StatusOr<Outputs> {
    ASSIGN_OR_RETURN(api::Reply reply, DecodeResult(*replies[0], count, out ? &*out : nullptr));
    RETURN_IF_ERROR(CheckReplicable(cluster, reply.read_only || reply.versions.empty()));
    if (out) RETURN_IF_ERROR(CheckShape("lookup: out", *out, reply.tensors[0].tensor.shape()));
    Outputs outputs = {{}, std::move(reply.device), std::move(reply.versions), reply.repeated};
    outputs.tensors.reserve(reply.tensors.size());
    for (NamedTensor& output : reply.tensors) outputs.tensors.push_back(std::move(output.tensor));
    return outputs;
  };
  return SendOne<Outputs>(context, rpc, std::move(message), finish);
}

}  // namespace

Plan<TableInfo> PlanCreateTable(const PlanContext& context, api::CreateTableRequest request) {
  return PlanChange(context, request.request_id, [&] {
    if (IsSharded(context)) return sharded::CreateTable(context.cluster, request);
    return SendOne<TableInfo>(context, Rpc::kCreateTable, EncodeAs<v1::CreateTableRequest>(request),
                              MergeInfo);
  });
}

Plan<TableInfo> PlanAlterTable(const PlanContext& context, api::AlterTableRequest request) {
  return PlanChange(context, request.request_id, [&] {
    if (IsSharded(context)) return sharded::AlterTable(context, request);
    return SendOne<TableInfo>(context, Rpc::kAlterTable, EncodeAs<v1::AlterTableRequest>(request),
                              MergeInfo);
  });
}

Plan<Change> PlanRenameTable(const PlanContext& context, api::RenameTableRequest request) {
  return PlanChange(context, request.request_id, [&] {
    if (IsSharded(context)) return sharded::RenameTable(context.cluster, request);
    return SendChange(context, Rpc::kRenameTable, EncodeAs<v1::RenameTableRequest>(request),
                      request.request_id);
  });
}

Plan<Change> PlanDropTable(const PlanContext& context, api::DropTableRequest request) {
  return PlanChange(context, request.request_id, [&] {
    if (IsSharded(context)) return sharded::DropTable(context.cluster, request);
    return SendChange(context, Rpc::kDropTable, EncodeAs<v1::DropTableRequest>(request),
                      request.request_id);
  });
}

Plan<TableInfo> PlanGetTable(const PlanContext& context, const std::string& name) {
  if (IsSharded(context)) return sharded::GetTable(context.cluster, name);
  v1::GetTableRequest request;
  request.set_name(name);
  return SendOne<TableInfo>(context, Rpc::kGetTable, Message(request), MergeInfo);
}

Plan<std::vector<TableInfo>> PlanListTables(const PlanContext& context) {
  return Survey(context.cluster, {}, Tolerate(Disagreement::kFiles))
      .AndThen<std::vector<TableInfo>>([](const SurveyResult& found) {
        std::vector<TableInfo> tables;
        for (const auto& [name, shares] : found) tables.push_back(shares.Total());
        return tables;
      });
}

Plan<Outputs> PlanLookup(const PlanContext& context, const api::LookupRequest& request,
                         const std::optional<Tensor>& out) {
  if (out) {
    if (HasOutputPerFeature(request.batch)) {
      return Invalid("lookup: out cannot be used with the pooling none");
    }
    RETURN_IF_ERROR(CheckDType("lookup: out", *out, {request.dtype}));
  }
  if (IsSharded(context)) return sharded::Lookup(context, request, out);
  return SendForOutputs(context, Rpc::kLookup, EncodeRequest(context, request),
                        api::OutputCount(request.batch), out);
}

Plan<Change> PlanUpdate(const PlanContext& context, api::UpdateRequest request) {
  return PlanChange(context, request.request_id, [&] {
    if (IsSharded(context)) return sharded::Update(context, request);
    return SendChange(context, Rpc::kUpdate, EncodeRequest(context, request), request.request_id);
  });
}

Plan<Outputs> PlanRead(const PlanContext& context, const api::RowsRequest& request) {
  if (IsSharded(context)) return sharded::Read(context, request);
  return SendForOutputs(context, Rpc::kRead, EncodeRequest(context, Rpc::kRead, request), 1);
}

Plan<Change> PlanChangeRows(const PlanContext& context, Rpc rpc, api::RowsRequest request) {
  return PlanChange(context, request.request_id, [&] {
    if (IsSharded(context)) return sharded::ChangeRows(context, rpc, request);
    return SendChange(context, rpc, EncodeRequest(context, rpc, request), request.request_id);
  });
}

Plan<Outputs> PlanRun(const PlanContext& context, const BuiltProgram& program,
                      api::ProgramRequest request) {
  if (IsSharded(context) && program.uses_tables) {
    return absl::FailedPreconditionError(
        "program: it runs on one server, so it cannot use tables that are split over shards; call "
        "lookup and update, and give their arrays to a program of ops");
  }
  std::vector<NamedTensor>& inputs = request.inputs;
  RETURN_IF_ERROR(CheckInputs(program.inputs, inputs));
  // The server recognises a repeat by its tensors in order, whichever order the caller chose.
  std::ranges::sort(inputs, {}, &NamedTensor::name);
  inputs.insert(inputs.end(), program.constants.begin(), program.constants.end());
  const auto send = [&](Rpc rpc) -> Plan<Outputs> {
    ASSIGN_OR_RETURN(Message message, EncodeRequest(context, request));
    const grpc::Slice steps(program.encoded_steps);
    Join({&steps, 1}, message.encoded).Swap(&message.encoded);
    return SendForOutputs(context, rpc, std::move(message), program.output_count);
  };
  if (program.has_updates) {
    return PlanChange(context, request.request_id, [&] { return send(Rpc::kRunUpdateProgram); });
  }
  request.request_id.clear();
  return send(Rpc::kRunProgram);
}

Plan<Outputs> PlanCallOp(const PlanContext& context, const api::OpRequest& request) {
  return SendForOutputs(context, Rpc::kCallOp, EncodeRequest(context, request), std::nullopt);
}

Plan<std::vector<OpInfo>> PlanListOps(const PlanContext& context) {
  const auto finish = [](const Replies& replies) -> absl::StatusOr<std::vector<OpInfo>> {
    v1::ListOpsReply reply;
    RETURN_IF_ERROR(DecodeReply(*replies[0], reply).status());
    std::vector<OpInfo> ops;
    for (const v1::OpInfo& op : reply.ops()) ops.push_back(FromWire(op));
    return ops;
  };
  return SendOne<std::vector<OpInfo>>(context, Rpc::kListOps, Message(v1::ListOpsRequest()),
                                      finish);
}

}  // namespace sparseops::client
