// The C++ client of sparseops. Link the CMake target `sparseops::client`; docs/cpp.md is its
// manual.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sparseops/program.h"
#include "sparseops/types.h"

namespace sparseops::client {

class Cluster;
class Completion;
class Download;

// Makes calls faster by changing two settings of the whole process, which the client never does by
// itself. It turns off Abseil's deadlock detector, and it raises the sizes at which glibc's malloc
// returns memory to the system. Call it once, before the first Connect.
void TuneProcess();

// Returns the key that stands for a string: the XXH3-64 hash of its bytes with seed 0, as the int64
// with the same bits. Stored tables depend on it, so it will never change.
int64_t HashKey(std::string_view text);

// Returns a request id that is unique across threads, processes and machines. It starts with the
// Unix time in milliseconds.
std::string NewRequestId();

// Returns the request id of the change that failed with `status`, or "" for any other call.
std::string RequestIdOf(const absl::Status& status);

// Returns the shards that are known to have applied the change that failed with `status`.
std::vector<int> AppliedShardsOf(const absl::Status& status);

// Returns a Progress that keeps one line on stderr up to date, and erases the line when it is
// destroyed. It is null unless stderr is a terminal.
Progress ProgressOnTerminal(const std::string& label);

// The part of a Future that does not depend on the type of its result.
class FutureBase {
 public:
  bool Ready() const { return Wait(std::chrono::seconds(0)); }

  // Waits for up to `timeout`, and returns whether the result is there. It always is by the call's
  // own timeout.
  bool Wait(Timeout timeout = std::nullopt) const;

  // Ends the call with CANCELLED, unless it ends first. A change may be applied all the same.
  void Cancel() const;

  // Empty unless the call is a change.
  const std::string& request_id() const;

 protected:
  explicit FutureBase(std::shared_ptr<Completion> completion)
      : completion_(std::move(completion)) {}

  // Waits until the result is there. It fails only in a forked child, where that cannot happen.
  absl::Status Await() const;
  void OnComplete(std::function<void()> callback) const;

 private:
  std::shared_ptr<Completion> completion_;
};

// The result of a call of AsyncClient. It is thread-safe, and its copies share the result. The call
// goes on even if they are all destroyed.
template <typename T>
class Future : public FutureBase {
 public:
  // Waits for the result.
  absl::StatusOr<T> Get() const {
    if (absl::Status status = Await(); !status.ok()) return status;
    return *result_;
  }

  // Calls `callback` now if the result is there, and otherwise on the background thread, where it
  // holds up every other asynchronous call. It may start calls, but must not wait for a future.
  void OnReady(std::function<void(absl::StatusOr<T>)> callback) const {
    OnComplete([future = *this, callback = std::move(callback)] { callback(future.Get()); });
  }

 private:
  template <template <typename> class Result>
  friend class Calls;

  Future(std::shared_ptr<Completion> completion, const absl::StatusOr<T>& result)
      : FutureBase(std::move(completion)), result_(&result) {}

  const absl::StatusOr<T>* result_;  // the completion keeps it alive
};

// Reads the keys that a table had at one moment, in no particular order. It is for one thread at a
// time, and may outlive its client.
class KeyReader {
 public:
  // Returns the next keys as an int64 tensor, or nothing after the last.
  absl::StatusOr<std::optional<Tensor>> Next();

 private:
  friend class Client;

  explicit KeyReader(std::shared_ptr<Download> download) : download_(std::move(download)) {}

  std::shared_ptr<Download> download_;
};

// The calls that Client and AsyncClient have in common. The first returns a StatusOr and the second
// a Future. Both are thread-safe, and their copies share their connections, which close when the
// last copy and the last call are gone.
//
// A Tensor::View is not read after the call returns. A tensor that owns its data is sent without a
// copy, so leave it unchanged until the result is there, and also after a timeout or a
// cancellation.
//
// A refused change has changed nothing. After DEADLINE_EXCEEDED, UNAVAILABLE or CANCELLED its
// outcome is unknown. Repeating it with RequestIdOf(status) then applies it at most once.
template <template <typename> class Result>
class Calls {
 public:
  Result<TableInfo> CreateTable(const std::string& name, const TableSpec& spec,
                                const CreateOptions& options = {}) const;
  Result<TableInfo> AlterTable(const std::string& name, const TableChanges& changes,
                               const ChangeOptions& options = {}) const;
  Result<Change> RenameTable(const std::string& name, const std::string& new_name,
                             const RenameOptions& options = {}) const;
  Result<Change> DropTable(const std::string& name, const ChangeOptions& options = {}) const;
  Result<TableInfo> GetTable(const std::string& name) const;
  Result<std::vector<TableInfo>> ListTables() const;

  // Returns one output of [B, sum of dims]. If any feature's pooling is kNone, it returns one
  // output for each feature instead.
  Result<Outputs> Lookup(const Batch& batch, const LookupOptions& options = {}) const;

  // Takes a float32 gradient for each output of the batch's lookup.
  Result<Change> Update(const Batch& batch, std::span<const Tensor> grads,
                        const UpdateOptions& options = {}) const;
  Result<Change> Update(const Batch& batch, const Tensor& grad,
                        const UpdateOptions& options = {}) const {
    return Update(batch, {&grad, 1}, options);
  }

  // Returns one float32 output, with a row for each key.
  Result<Outputs> Read(const std::string& table, const Tensor& keys,
                       const ReadOptions& options = {}) const;
  Result<Change> Write(const std::string& table, const Tensor& keys, const Tensor& rows,
                       const WriteOptions& options = {}) const;
  Result<Change> Delete(const std::string& table, const Tensor& keys,
                        const ChangeOptions& options = {}) const;

  // Takes a tensor for each of the program's inputs. Running a program with updates is a change.
  Result<Outputs> Run(const Program& program, std::vector<NamedTensor> inputs,
                      const RunOptions& options = {}) const;

  Result<Outputs> CallOp(const std::string& op, const std::vector<NamedTensor>& inputs,
                         const Attributes& attributes = {}, const std::string& device = "") const;
  Result<std::vector<OpInfo>> ListOps() const;

 protected:
  Calls(std::shared_ptr<const Cluster> cluster, std::shared_ptr<const ClientOptions> options)
      : cluster_(std::move(cluster)), options_(std::move(options)) {}

  std::shared_ptr<const Cluster> cluster_;
  std::shared_ptr<const ClientOptions> options_;

 private:
  // Carries out the plan that `make_plan` returns.
  template <typename T, typename MakePlan>
  Result<T> Execute(MakePlan make_plan) const;
};

// A client whose calls return at once, while one background thread does their I/O. Calls that are
// in flight together may run in any order. LookupOptions::out must stay valid until the future is
// ready.
class AsyncClient : public Calls<Future> {
 private:
  friend class Client;

  AsyncClient(std::shared_ptr<const Cluster> cluster, std::shared_ptr<const ClientOptions> options)
      : Calls(std::move(cluster), std::move(options)) {}
};

// A client whose calls do their I/O on the calling thread, and return when they are done.
class Client : public Calls<absl::StatusOr> {
 public:
  // `address` is HOST:PORT or unix:PATH. The connection is opened by the first call.
  static absl::StatusOr<Client> Connect(const std::string& address, ClientOptions options = {});
  // `addresses[i]` is the server that runs with --shard i/N. Addresses joined by '|' are replicas,
  // which serve only read-only tables.
  static absl::StatusOr<Client> Connect(const std::vector<std::string>& addresses,
                                        ClientOptions options = {});
  static absl::StatusOr<Client> Connect(std::initializer_list<std::string> addresses,
                                        ClientOptions options = {}) {
    return Connect(std::vector(addresses), std::move(options));
  }

  // The clients that these two return share this client's connections.
  Client WithTimeout(Timeout timeout) const;
  AsyncClient Async() const { return {cluster_, options_}; }

  absl::StatusOr<KeyReader> Keys(const std::string& table) const;

  // Imports a file in one of the formats of docs/files.md. `tensor` names a matrix or an exported
  // table in it, and may be empty if there is only one.
  absl::StatusOr<Imported> ImportTable(const std::string& name, const std::filesystem::path& path,
                                       const std::string& tensor = "",
                                       const ImportOptions& options = {}) const;
  absl::StatusOr<Imported> ImportTable(const std::string& name, const Matrix& rows,
                                       const ImportOptions& options = {}) const;

  // Imports every table or float matrix of the file under its own name. Either they all appear at
  // once, or none does.
  absl::StatusOr<Imported> ImportTables(const std::filesystem::path& path,
                                        const ImportOptions& options = {}) const;
  absl::StatusOr<Imported> ImportTables(std::span<const TableBlocks> tables,
                                        const ImportOptions& options = {}) const;

  // Writes the tables as they were at one moment, and returns the bytes of their tensors. At any
  // time the path holds either the old file or the whole new one.
  absl::StatusOr<int64_t> ExportTables(const std::vector<std::string>& names,
                                       const std::filesystem::path& path,
                                       const Progress& progress = nullptr) const;

  // Copies tables, with everything that an export holds, to servers with any number of shards. If
  // one of the tables changes during the copy, the target gets nothing.
  absl::StatusOr<Imported> Reshard(const Client& target, const ReshardOptions& options = {}) const;

  // Gives a shard that has lost its data its share of an export. That shard's rows lose the changes
  // since the export, and the other shards keep theirs. A table that the shard still has is left
  // alone.
  absl::StatusOr<std::vector<Restored>> RestoreShard(int shard, const std::filesystem::path& path,
                                                     const RestoreOptions& options = {}) const;

 private:
  Client(std::shared_ptr<const Cluster> cluster, ClientOptions options)
      : Calls(std::move(cluster), std::make_shared<const ClientOptions>(std::move(options))) {}
};

}  // namespace sparseops::client
