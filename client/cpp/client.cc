#include "sparseops/client.h"

#include <type_traits>

#include "client/cpp/internal/call.h"
#include "client/cpp/internal/planner.h"
#include "client/cpp/internal/retries.h"

namespace sparseops::client {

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
template <typename T, typename Make>
Result<T> Calls<Result>::Execute(Make make) const {
  constexpr bool kAsync = std::is_same_v<Result<T>, Future<T>>;
  absl::Status allowed = CheckNotForked();
  allowed.Update(CheckTimeouts(*options_));
  Plan<T> plan = allowed.ok() ? make(Planner({*cluster_, options_->retry, kAsync})) : allowed;
  if constexpr (kAsync) {
    Future<T> future;
    future.state_->request_id = plan.request_id();
    const auto shared = std::make_shared<Plan<T>>(std::move(plan));
    const auto done = [shared, state = future.state_] {
      state->result = std::move(*shared).result();
      state->Complete();
    };
    if (shared->round() == nullptr) {
      done();
    } else {
      future.cancel_ = RunInBackground({cluster_, options_, shared, done});
    }
    return future;
  } else {
    RunHere(*cluster_, *options_, plan);
    return std::move(plan).result();
  }
}

template <template <typename> class Result>
Result<TableInfo> Calls<Result>::CreateTable(const std::string& name, const TableSpec& spec,
                                             const CreateOptions& options) const {
  return Execute<TableInfo>([&](Planner plan) { return plan.CreateTable(name, spec, options); });
}

template <template <typename> class Result>
Result<TableInfo> Calls<Result>::AlterTable(const std::string& name, const TableChanges& changes,
                                            const ChangeOptions& options) const {
  return Execute<TableInfo>([&](Planner plan) { return plan.AlterTable(name, changes, options); });
}

template <template <typename> class Result>
Result<Change> Calls<Result>::RenameTable(const std::string& name, const std::string& new_name,
                                          const RenameOptions& options) const {
  return Execute<Change>([&](Planner plan) { return plan.RenameTable(name, new_name, options); });
}

template <template <typename> class Result>
Result<Change> Calls<Result>::DropTable(const std::string& name,
                                        const ChangeOptions& options) const {
  return Execute<Change>([&](Planner plan) { return plan.DropTable(name, options); });
}

template <template <typename> class Result>
Result<TableInfo> Calls<Result>::GetTable(const std::string& name) const {
  return Execute<TableInfo>([&](Planner plan) { return plan.GetTable(name); });
}

template <template <typename> class Result>
Result<std::vector<TableInfo>> Calls<Result>::ListTables() const {
  return Execute<std::vector<TableInfo>>([&](Planner plan) { return plan.ListTables(); });
}

template <template <typename> class Result>
Result<Outputs> Calls<Result>::Lookup(const Batch& batch, const LookupOptions& options) const {
  return Execute<Outputs>([&](Planner plan) { return plan.Lookup(batch, options); });
}

template <template <typename> class Result>
Result<Change> Calls<Result>::Update(const Batch& batch, std::span<const Tensor> grads,
                                     const UpdateOptions& options) const {
  return Execute<Change>([&](Planner plan) { return plan.Update(batch, grads, options); });
}

template <template <typename> class Result>
Result<Outputs> Calls<Result>::Read(const std::string& table, const Tensor& keys,
                                    const ReadOptions& options) const {
  return Execute<Outputs>([&](Planner plan) { return plan.Read(table, keys, options); });
}

template <template <typename> class Result>
Result<Change> Calls<Result>::Write(const std::string& table, const Tensor& keys,
                                    const Tensor& rows, const WriteOptions& options) const {
  return Execute<Change>([&](Planner plan) { return plan.Write(table, keys, rows, options); });
}

template <template <typename> class Result>
Result<Change> Calls<Result>::Delete(const std::string& table, const Tensor& keys,
                                     const ChangeOptions& options) const {
  return Execute<Change>([&](Planner plan) { return plan.Delete(table, keys, options); });
}

template <template <typename> class Result>
Result<Outputs> Calls<Result>::Run(const Program& program, std::vector<NamedTensor> inputs,
                                   const RunOptions& options) const {
  return Execute<Outputs>(
      [&](Planner plan) { return plan.Run(program, std::move(inputs), options); });
}

template <template <typename> class Result>
Result<Outputs> Calls<Result>::CallOp(const std::string& op, const std::vector<NamedTensor>& inputs,
                                      const Attributes& attributes,
                                      const std::string& device) const {
  return Execute<Outputs>(
      [&](Planner plan) { return plan.CallOp(op, inputs, attributes, device); });
}

template <template <typename> class Result>
Result<std::vector<OpInfo>> Calls<Result>::ListOps() const {
  return Execute<std::vector<OpInfo>>([&](Planner plan) { return plan.ListOps(); });
}

template class Calls<absl::StatusOr>;
template class Calls<Future>;

}  // namespace sparseops::client
