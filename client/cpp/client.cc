// Turns the arguments of each call into a request, and carries out the plan for that request.
#include "sparseops/client.h"

#include <type_traits>

#include "client/cpp/internal/completion.h"
#include "client/cpp/internal/driver.h"
#include "client/cpp/internal/planner.h"
#include "client/cpp/internal/process.h"
#include "client/cpp/internal/retries.h"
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
template <typename T, typename MakePlan, typename... Arguments>
Result<T> Calls<Result>::Execute(MakePlan make_plan, Arguments&&... arguments) const {
  constexpr bool kAsync = std::is_same_v<Result<T>, Future<T>>;
  absl::Status allowed = CheckNotForked();
  allowed.Update(CheckTimeouts(*options_));
  const PlanContext context = {*cluster_, options_->retry, kAsync};
  Plan<T> plan = allowed.ok() ? make_plan(context, std::forward<Arguments>(arguments)...) : allowed;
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
  return Execute<TableInfo>(
      PlanCreateTable,
      api::CreateTableRequest{name, spec, options.device, options.exist_ok, options.request_id});
}

template <template <typename> class Result>
Result<TableInfo> Calls<Result>::AlterTable(const std::string& name, const TableChanges& changes,
                                            const ChangeOptions& options) const {
  return Execute<TableInfo>(PlanAlterTable, AlterRequest(name, changes, options.request_id));
}

template <template <typename> class Result>
Result<Change> Calls<Result>::RenameTable(const std::string& name, const std::string& new_name,
                                          const RenameOptions& options) const {
  return Execute<Change>(
      PlanRenameTable,
      api::RenameTableRequest{name, new_name, options.replace, {}, options.request_id});
}

template <template <typename> class Result>
Result<Change> Calls<Result>::DropTable(const std::string& name,
                                        const ChangeOptions& options) const {
  return Execute<Change>(PlanDropTable, api::DropTableRequest{name, options.request_id});
}

template <template <typename> class Result>
Result<TableInfo> Calls<Result>::GetTable(const std::string& name) const {
  return Execute<TableInfo>(PlanGetTable, name);
}

template <template <typename> class Result>
Result<std::vector<TableInfo>> Calls<Result>::ListTables() const {
  return Execute<std::vector<TableInfo>>(PlanListTables);
}

template <template <typename> class Result>
Result<Outputs> Calls<Result>::Lookup(const Batch& batch, const LookupOptions& options) const {
  return Execute<Outputs>(PlanLookup, api::LookupRequest{batch, options.missing, options.dtype},
                          options.out);
}

template <template <typename> class Result>
Result<Change> Calls<Result>::Update(const Batch& batch, std::span<const Tensor> grads,
                                     const UpdateOptions& options) const {
  return Execute<Change>(PlanUpdate,
                         api::UpdateRequest{batch, Tensors(grads.begin(), grads.end()), options.lr,
                                            options.in_order, options.request_id});
}

template <template <typename> class Result>
Result<Outputs> Calls<Result>::Read(const std::string& table, const Tensor& keys,
                                    const ReadOptions& options) const {
  return Execute<Outputs>(
      PlanRead, api::RowsRequest{table, keys, std::nullopt, options.slot, options.missing});
}

template <template <typename> class Result>
Result<Change> Calls<Result>::Write(const std::string& table, const Tensor& keys,
                                    const Tensor& rows, const WriteOptions& options) const {
  return Execute<Change>(PlanChangeRows, Rpc::kWrite,
                         api::RowsRequest{.table = table,
                                          .keys = keys,
                                          .rows = rows,
                                          .slot = options.slot,
                                          .request_id = options.request_id});
}

template <template <typename> class Result>
Result<Change> Calls<Result>::Delete(const std::string& table, const Tensor& keys,
                                     const ChangeOptions& options) const {
  return Execute<Change>(
      PlanChangeRows, Rpc::kDelete,
      api::RowsRequest{.table = table, .keys = keys, .request_id = options.request_id});
}

template <template <typename> class Result>
Result<Outputs> Calls<Result>::Run(const Program& program, std::vector<NamedTensor> inputs,
                                   const RunOptions& options) const {
  return Execute<Outputs>(
      PlanRun, *program.built_,
      api::ProgramRequest{
          .inputs = std::move(inputs), .device = options.device, .request_id = options.request_id});
}

template <template <typename> class Result>
Result<Outputs> Calls<Result>::CallOp(const std::string& op, const std::vector<NamedTensor>& inputs,
                                      const Attributes& attributes,
                                      const std::string& device) const {
  return Execute<Outputs>(PlanCallOp, api::OpRequest{op, inputs, attributes, device});
}

template <template <typename> class Result>
Result<std::vector<OpInfo>> Calls<Result>::ListOps() const {
  return Execute<std::vector<OpInfo>>(PlanListOps);
}

template class Calls<absl::StatusOr>;
template class Calls<Future>;

}  // namespace sparseops::client
