// The C++ client. Link the CMake target `sparseops_client`.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sparseops/future.h"
#include "sparseops/hash_key.h"
#include "sparseops/program.h"
#include "sparseops/request_id.h"
#include "sparseops/types.h"

namespace sparseops::client {

class Cluster;
class Download;

// The keys that a table had at one moment, in no particular order. For one thread.
class KeyReader {
 public:
  // The next of them, as int64; nothing after the last.
  absl::StatusOr<std::optional<Tensor>> Next();

 private:
  friend class Client;

  explicit KeyReader(std::shared_ptr<Download> download) : download_(std::move(download)) {}

  std::shared_ptr<Download> download_;
};

// The calls of Client, which returns StatusOr, and of AsyncClient, which returns Future.
// Thread-safe. Copies share their connections.
//
// A Tensor::View is not read after the call returns. A tensor that owns its data is sent without a
// copy, so leave it unchanged until the result is there, and after a timeout or a cancellation.
//
// A refused change has changed nothing. After DEADLINE_EXCEEDED, UNAVAILABLE or CANCELLED its
// outcome is unknown; repeating it with RequestIdOf(status) applies it at most once.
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

  // One output of [B, sum of dims]; or, if any pooling is kNone, one for each feature.
  Result<Outputs> Lookup(const Batch& batch, const LookupOptions& options = {}) const;

  // Takes a float32 gradient for each output of the batch's lookup.
  Result<Change> Update(const Batch& batch, std::span<const Tensor> grads,
                        const UpdateOptions& options = {}) const;
  Result<Change> Update(const Batch& batch, const Tensor& grad,
                        const UpdateOptions& options = {}) const {
    return Update(batch, {&grad, 1}, options);
  }

  // One float32 output, a row for each key.
  Result<Outputs> Read(const std::string& table, const Tensor& keys,
                       const ReadOptions& options = {}) const;
  Result<Change> Write(const std::string& table, const Tensor& keys, const Tensor& rows,
                       const WriteOptions& options = {}) const;
  Result<Change> Delete(const std::string& table, const Tensor& keys,
                        const ChangeOptions& options = {}) const;

  // Takes a tensor for each of the program's inputs. One with updates is a change.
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
  // Carries out the plan that `make` returns.
  template <typename T, typename Make>
  Result<T> Execute(Make make) const;
};

// A call returns at once, and one background thread does its I/O. Calls in flight together may run
// in any order. LookupOptions::out must stay valid until the future is ready.
class AsyncClient : public Calls<Future> {
 private:
  friend class Client;

  AsyncClient(std::shared_ptr<const Cluster> cluster, std::shared_ptr<const ClientOptions> options)
      : Calls(std::move(cluster), std::move(options)) {}
};

// A call does its I/O on the calling thread.
class Client : public Calls<absl::StatusOr> {
 public:
  // `address` is HOST:PORT or unix:PATH. The first call opens the connection.
  static absl::StatusOr<Client> Connect(const std::string& address, ClientOptions options = {});
  // `addresses[i]` is the server that has --shard i/N. Addresses joined by '|' are replicas, which
  // serve only read-only tables.
  static absl::StatusOr<Client> Connect(const std::vector<std::string>& addresses,
                                        ClientOptions options = {});
  static absl::StatusOr<Client> Connect(std::initializer_list<std::string> addresses,
                                        ClientOptions options = {}) {
    return Connect(std::vector(addresses), std::move(options));
  }

  // These share this client's connections.
  Client WithTimeout(Timeout timeout) const;
  AsyncClient Async() const { return {cluster_, options_}; }

  absl::StatusOr<KeyReader> Keys(const std::string& table) const;

  // From a file in one of the formats of docs/files.md. `tensor` names a matrix or an exported
  // table, and may be empty if there is only one.
  absl::StatusOr<Imported> ImportTable(const std::string& name, const std::filesystem::path& path,
                                       const std::string& tensor = "",
                                       const ImportOptions& options = {}) const;
  absl::StatusOr<Imported> ImportTable(const std::string& name, const Matrix& rows,
                                       const ImportOptions& options = {}) const;
  // Every table or float matrix of the file, under its own name. All appear at once, or none.
  absl::StatusOr<Imported> ImportTables(const std::filesystem::path& path,
                                        const ImportOptions& options = {}) const;
  absl::StatusOr<Imported> ImportTables(std::span<const TableBlocks> tables,
                                        const ImportOptions& options = {}) const;
  // Writes the tables as they were at one moment, and returns the bytes of their tensors. The path
  // always holds the old file or the whole new one.
  absl::StatusOr<int64_t> ExportTables(const std::vector<std::string>& names,
                                       const std::filesystem::path& path,
                                       const Progress& progress = nullptr) const;
  // Copies tables, with all that an export holds, to servers with any number of shards. The target
  // gets nothing if one of them is changed meanwhile.
  absl::StatusOr<Imported> Reshard(const Client& target, const ReshardOptions& options = {}) const;

  // Gives a shard that has lost its data its share of an export. Its rows lose the changes since
  // then, and the other shards keep theirs. A table that the shard still has whole is left alone.
  absl::StatusOr<std::vector<Restored>> RestoreShard(int shard, const std::filesystem::path& path,
                                                     const RestoreOptions& options = {}) const;

 private:
  Client(std::shared_ptr<const Cluster> cluster, ClientOptions options)
      : Calls(std::move(cluster), std::make_shared<const ClientOptions>(std::move(options))) {}
};

}  // namespace sparseops::client
