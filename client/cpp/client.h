// The C++ client. Link the CMake target `sparseops_client`.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/cpp/hash_key.h"
#include "client/cpp/program.h"
#include "client/cpp/request_id.h"
#include "client/cpp/types.h"

namespace sparseops::client {

class Connection;
class MessageStream;
enum class Method : uint8_t;

// The keys that a table had at one moment, in no particular order. For one thread.
class KeyReader {
 public:
  // The next of them, as int64; nothing after the last.
  absl::StatusOr<std::optional<Tensor>> Next();

 private:
  friend class Client;

  explicit KeyReader(std::shared_ptr<MessageStream> stream) : stream_(std::move(stream)) {}

  std::shared_ptr<MessageStream> stream_;
};

// Thread-safe. Copies share one connection. A call does its I/O on the calling thread.
//
// A Tensor::View is not touched after the call returns. A tensor that owns its data is sent
// without a copy, so leave it unchanged if its call ended in a timeout or was cancelled.
//
// A refused change has changed nothing. After DEADLINE_EXCEEDED, UNAVAILABLE or CANCELLED its
// outcome is unknown; repeating it with RequestIdOf(status) applies it at most once.
class Client {
 public:
  // `address` is HOST:PORT or unix:PATH. The first call opens the connection.
  static absl::StatusOr<Client> Connect(const std::string& address, ClientOptions options = {});

  // The same connection with another timeout.
  Client WithTimeout(Timeout timeout) const;

  absl::StatusOr<TableInfo> CreateTable(const std::string& name, const TableSpec& spec,
                                        const CreateOptions& options = {}) const;
  absl::StatusOr<TableInfo> AlterTable(const std::string& name, const TableChanges& changes,
                                       const ChangeOptions& options = {}) const;
  absl::StatusOr<Change> DropTable(const std::string& name,
                                   const ChangeOptions& options = {}) const;
  absl::StatusOr<TableInfo> GetTable(const std::string& name) const;
  absl::StatusOr<std::vector<TableInfo>> ListTables() const;

  // One output of [B, sum of dims]; or, if any pooling is kNone, one for each feature.
  absl::StatusOr<Outputs> Lookup(const Batch& batch, const LookupOptions& options = {}) const;

  // Takes a float32 gradient for each output of the batch's lookup.
  absl::StatusOr<Change> Update(const Batch& batch, std::span<const Tensor> grads,
                                const UpdateOptions& options = {}) const;
  absl::StatusOr<Change> Update(const Batch& batch, const Tensor& grad,
                                const UpdateOptions& options = {}) const {
    return Update(batch, {&grad, 1}, options);
  }

  // One float32 output, a row for each key.
  absl::StatusOr<Outputs> Read(const std::string& table, const Tensor& keys,
                               const ReadOptions& options = {}) const;
  absl::StatusOr<Change> Write(const std::string& table, const Tensor& keys, const Tensor& rows,
                               const WriteOptions& options = {}) const;
  absl::StatusOr<Change> Delete(const std::string& table, const Tensor& keys,
                                const ChangeOptions& options = {}) const;
  absl::StatusOr<KeyReader> Keys(const std::string& table) const;

  // From a safetensors file, the index of a sharded one, or a .npy file. `tensor` names a matrix or
  // an exported table, and may be empty if there is only one.
  absl::StatusOr<Imported> ImportTable(const std::string& name, const std::filesystem::path& path,
                                       const std::string& tensor = "",
                                       const ImportOptions& options = {}) const;
  absl::StatusOr<Imported> ImportTable(const std::string& name, const Matrix& rows,
                                       const ImportOptions& options = {}) const;
  // Every table or float matrix of the file, under its own name. All appear at once, or none.
  absl::StatusOr<Imported> ImportTables(const std::filesystem::path& path,
                                        const ImportOptions& options = {}) const;
  // Writes the tables as they were at one moment, and returns the bytes of their tensors. The path
  // always holds the old file or the whole new one.
  absl::StatusOr<int64_t> ExportTables(const std::vector<std::string>& names,
                                       const std::filesystem::path& path,
                                       const Progress& progress = nullptr) const;

  // Takes a tensor for each of the program's inputs. One with updates is a change.
  absl::StatusOr<Outputs> Run(const Program& program, std::vector<NamedTensor> inputs,
                              const RunOptions& options = {}) const;

  absl::StatusOr<Outputs> CallOp(const std::string& op, const std::vector<NamedTensor>& inputs,
                                 const Attributes& attributes = {},
                                 const std::string& device = "") const;
  absl::StatusOr<std::vector<OpInfo>> ListOps() const;

 private:
  Client(std::shared_ptr<const Connection> connection, ClientOptions options)
      : connection_(std::move(connection)), options_(std::move(options)) {}

  absl::StatusOr<std::unique_ptr<MessageStream>> Start(Method method) const;

  std::shared_ptr<const Connection> connection_;
  ClientOptions options_;
};

}  // namespace sparseops::client
