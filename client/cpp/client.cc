// Turns the arguments of each call into a request, makes the plan for it, and carries that out. For
// a single server the plan is one request, and for shards it comes from sharded.h.
#include "sparseops/client.h"

#include <type_traits>

#include "client/cpp/internal/built_program.h"
#include "client/cpp/internal/completion.h"
#include "client/cpp/internal/driver.h"
#include "client/cpp/internal/encoding.h"
#include "client/cpp/internal/fan_out.h"
#include "client/cpp/internal/process.h"
#include "client/cpp/internal/retries.h"
#include "client/cpp/internal/sharded.h"
#include "client/cpp/internal/survey.h"
#include "common/checkpoint/ids.h"

namespace sparseops::client {
namespace {

// What the copies of a Future<T> share.
template <typename T>
struct AsyncCall : Completion {
  absl::StatusOr<T> result;
};

api::AlterTableRequest AlterRequest(const std::string& name, const TableChanges& changes,
                                    const std::string& request_id) {
  api::AlterTableRequest request = {.name = name, .request_id = request_id};
  const auto set = [&](const char* field, const auto& change, auto& setting) {
    if (!change) return;
    request.fields.emplace_back(field);
    setting = *change;
  };
  const auto set_or_remove = [&]<typename T>(const char* field, const auto& change,
                                             std::optional<T>& setting) {
    if (!std::holds_alternative<std::monostate>(change)) request.fields.emplace_back(field);
    if (const T* value = std::get_if<T>(&change)) setting = *value;
  };
  // The server recognises a repeat by the fields in order, so this order must stay.
  TableSpec& spec = request.spec;
  set("optimizer", changes.optimizer, spec.optimizer);
  set_or_remove("max_rows", changes.max_rows, spec.max_rows);
  set_or_remove("ttl", changes.ttl, spec.ttl);
  set("admit_after", changes.admit_after, spec.admit_after);
  set("pooling", changes.pooling, spec.defaults.pooling);
  set_or_remove("padding_key", changes.padding_key, spec.defaults.padding_key);
  set("missing", changes.missing, spec.defaults.missing);
  return request;
}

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

// Fills in an empty `request_id`, and then makes the plan of a change with `make_plan`.
template <typename MakePlan>
auto AsChange(const PlanContext& context, std::string& request_id, MakePlan make_plan)
    -> decltype(make_plan()) {
  RETURN_IF_ERROR(CheckReplicable(context.cluster, /*read_only=*/false));
  if (request_id.empty()) request_id = NewRequestId();
  return make_plan().WithRequestId(request_id);
}

// Makes the plan of any change but a program. A single server gets the request as the message
// `Wire`, and `merge` makes the result from its reply.
template <typename Wire, typename Request, typename T>
Plan<T> PlanChange(const PlanContext& context, Rpc rpc, Request request,
                   absl::StatusOr<T> (*merge)(const Replies&)) {
  return AsChange(context, request.request_id, [&] {
    if (IsSharded(context)) return sharded::Apply(context, request);
    return SendOne<T>(context, rpc, EncodeRequest<Wire>(context, request), merge);
  });
}

// `request` has the inputs and the options, and `program` has the steps.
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
    ASSIGN_OR_RETURN(Message message, EncodeRequest<v1::RunProgramRequest>(context, request));
    const grpc::Slice steps(program.encoded_steps);
    Join({&steps, 1}, message.encoded).Swap(&message.encoded);
    return SendForOutputs(context, rpc, std::move(message), program.output_count);
  };
  if (program.has_updates) {
    return AsChange(context, request.request_id, [&] { return send(Rpc::kRunUpdateProgram); });
  }
  request.request_id.clear();
  return send(Rpc::kRunProgram);
}

}  // namespace

int64_t HashKey(std::string_view text) { return HashText(text); }

absl::StatusOr<Client> Client::Connect(const std::string& address, ClientOptions options) {
  return Connect(std::vector{address}, std::move(options));
}

absl::StatusOr<Client> Client::Connect(const std::vector<std::string>& addresses,
                                       ClientOptions options) {
  ASSIGN_OR_RETURN(auto cluster, Cluster::Open(addresses, options));
  return Client(std::move(cluster), std::move(options));
}

Client Client::WithTimeout(Timeout timeout) const {
  ClientOptions options = *options_;
  options.timeout = timeout;
  return {cluster_, std::move(options)};
}

template <template <typename> class Result>
template <typename T, typename MakePlan>
Result<T> Calls<Result>::Execute(MakePlan make_plan) const {
  constexpr bool kAsync = std::is_same_v<Result<T>, Future<T>>;
  absl::Status allowed = CheckNotForked();
  allowed.Update(CheckTimeouts(*options_));
  const PlanContext context = {*cluster_, options_->retry, kAsync};
  Plan<T> plan = allowed.ok() ? make_plan(context) : allowed;
  if constexpr (kAsync) {
    const auto call = std::make_shared<AsyncCall<T>>();
    call->request_id = plan.request_id();
    const auto shared_plan = std::make_shared<Plan<T>>(std::move(plan));
    const auto done = [call, shared_plan] {
      call->result = std::move(*shared_plan).result();
      call->Complete();
    };
    if (shared_plan->round() == nullptr) {
      done();
    } else {
      call->cancel = RunInBackground({cluster_, options_, shared_plan, done});
    }
    return {call, call->result};
  } else {
    RunOnThisThread(*cluster_, *options_, plan);
    return std::move(plan).result();
  }
}

template <template <typename> class Result>
Result<TableInfo> Calls<Result>::CreateTable(const std::string& name, const TableSpec& spec,
                                             const CreateOptions& options) const {
  return Execute<TableInfo>([&](const PlanContext& context) {
    const api::CreateTableRequest request = {name, spec, options.device, options.exist_ok,
                                             options.request_id};
    return PlanChange<v1::CreateTableRequest>(context, Rpc::kCreateTable, request, MergeInfo);
  });
}

template <template <typename> class Result>
Result<TableInfo> Calls<Result>::AlterTable(const std::string& name, const TableChanges& changes,
                                            const ChangeOptions& options) const {
  return Execute<TableInfo>([&](const PlanContext& context) {
    return PlanChange<v1::AlterTableRequest>(
        context, Rpc::kAlterTable, AlterRequest(name, changes, options.request_id), MergeInfo);
  });
}

template <template <typename> class Result>
Result<Change> Calls<Result>::RenameTable(const std::string& name, const std::string& new_name,
                                          const RenameOptions& options) const {
  return Execute<Change>([&](const PlanContext& context) {
    const api::RenameTableRequest request = {
        name, new_name, options.replace, {}, options.request_id};
    return PlanChange<v1::RenameTableRequest>(context, Rpc::kRenameTable, request, MergeChange);
  });
}

template <template <typename> class Result>
Result<Change> Calls<Result>::DropTable(const std::string& name,
                                        const ChangeOptions& options) const {
  return Execute<Change>([&](const PlanContext& context) {
    const api::DropTableRequest request = {name, options.request_id};
    return PlanChange<v1::DropTableRequest>(context, Rpc::kDropTable, request, MergeChange);
  });
}

template <template <typename> class Result>
Result<TableInfo> Calls<Result>::GetTable(const std::string& name) const {
  return Execute<TableInfo>([&](const PlanContext& context) {
    if (IsSharded(context)) return sharded::GetTable(context.cluster, name);
    v1::GetTableRequest request;
    request.set_name(name);
    return SendOne<TableInfo>(context, Rpc::kGetTable, Message(request), MergeInfo);
  });
}

template <template <typename> class Result>
Result<std::vector<TableInfo>> Calls<Result>::ListTables() const {
  return Execute<std::vector<TableInfo>>([&](const PlanContext& context) {
    return Survey(context.cluster, {}, Tolerate(Disagreement::kFiles))
        .AndThen<std::vector<TableInfo>>([](const SurveyResult& found) {
          std::vector<TableInfo> tables;
          for (const auto& [name, shares] : found) tables.push_back(shares.Total());
          return tables;
        });
  });
}

template <template <typename> class Result>
Result<Outputs> Calls<Result>::Lookup(const Batch& batch, const LookupOptions& options) const {
  return Execute<Outputs>([&](const PlanContext& context) -> Plan<Outputs> {
    if (options.out) {
      if (HasOutputPerFeature(batch)) {
        return Invalid("lookup: out cannot be used with the pooling none");
      }
      RETURN_IF_ERROR(CheckDType("lookup: out", *options.out, {options.dtype}));
    }
    const api::LookupRequest request = {batch, options.missing, options.dtype};
    if (IsSharded(context)) return sharded::Lookup(context, request, options.out);
    return SendForOutputs(context, Rpc::kLookup, EncodeRequest<v1::LookupRequest>(context, request),
                          api::OutputCount(batch), options.out);
  });
}

template <template <typename> class Result>
Result<Change> Calls<Result>::Update(const Batch& batch, std::span<const Tensor> grads,
                                     const UpdateOptions& options) const {
  return Execute<Change>([&](const PlanContext& context) {
    api::UpdateRequest request = {batch, Tensors(grads.begin(), grads.end()), options.lr,
                                  options.in_order, options.request_id};
    return PlanChange<v1::UpdateRequest>(context, Rpc::kUpdate, std::move(request), MergeChange);
  });
}

template <template <typename> class Result>
Result<Outputs> Calls<Result>::Read(const std::string& table, const Tensor& keys,
                                    const ReadOptions& options) const {
  return Execute<Outputs>([&](const PlanContext& context) {
    const api::RowsRequest request = {table, keys, std::nullopt, options.slot, options.missing};
    if (IsSharded(context)) return sharded::Read(context, request);
    return SendForOutputs(context, Rpc::kRead, EncodeRequest<v1::ReadRequest>(context, request), 1);
  });
}

template <template <typename> class Result>
Result<Change> Calls<Result>::Write(const std::string& table, const Tensor& keys,
                                    const Tensor& rows, const WriteOptions& options) const {
  return Execute<Change>([&](const PlanContext& context) {
    api::RowsRequest request = {.table = table,
                                .keys = keys,
                                .rows = rows,
                                .slot = options.slot,
                                .request_id = options.request_id};
    return PlanChange<v1::WriteRequest>(context, Rpc::kWrite, std::move(request), MergeChange);
  });
}

template <template <typename> class Result>
Result<Change> Calls<Result>::Delete(const std::string& table, const Tensor& keys,
                                     const ChangeOptions& options) const {
  return Execute<Change>([&](const PlanContext& context) {
    api::RowsRequest request = {.table = table, .keys = keys, .request_id = options.request_id};
    return PlanChange<v1::DeleteRequest>(context, Rpc::kDelete, std::move(request), MergeChange);
  });
}

template <template <typename> class Result>
Result<Outputs> Calls<Result>::Run(const Program& program, std::vector<NamedTensor> inputs,
                                   const RunOptions& options) const {
  return Execute<Outputs>([&](const PlanContext& context) {
    return PlanRun(
        context, *program.built_,
        {.inputs = std::move(inputs), .device = options.device, .request_id = options.request_id});
  });
}

template <template <typename> class Result>
Result<Outputs> Calls<Result>::CallOp(const std::string& op, const std::vector<NamedTensor>& inputs,
                                      const Attributes& attributes,
                                      const std::string& device) const {
  return Execute<Outputs>([&](const PlanContext& context) {
    const api::OpRequest request = {op, inputs, attributes, device};
    return SendForOutputs(context, Rpc::kCallOp, EncodeRequest<v1::CallOpRequest>(context, request),
                          std::nullopt);
  });
}

template <template <typename> class Result>
Result<std::vector<OpInfo>> Calls<Result>::ListOps() const {
  const auto finish = [](const Replies& replies) -> absl::StatusOr<std::vector<OpInfo>> {
    v1::ListOpsReply reply;
    RETURN_IF_ERROR(DecodeReply(*replies[0], reply).status());
    std::vector<OpInfo> ops;
    for (const v1::OpInfo& op : reply.ops()) ops.push_back(FromWire(op));
    return ops;
  };
  return Execute<std::vector<OpInfo>>([&](const PlanContext& context) {
    return SendOne<std::vector<OpInfo>>(context, Rpc::kListOps, Message(v1::ListOpsRequest()),
                                        finish);
  });
}

template class Calls<absl::StatusOr>;
template class Calls<Future>;

}  // namespace sparseops::client
