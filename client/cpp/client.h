// The C++ client. Link the CMake target `sparseops_client`.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "client/cpp/request_id.h"
#include "client/cpp/types.h"

namespace sparseops::client {

class Connection;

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
  absl::StatusOr<Change> DropTable(const std::string& name,
                                   const ChangeOptions& options = {}) const;
  absl::StatusOr<TableInfo> GetTable(const std::string& name) const;
  absl::StatusOr<std::vector<TableInfo>> ListTables() const;

  // One float32 output of [B, sum of dims]; or, if any pooling is kNone, one for each feature.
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

  absl::StatusOr<Outputs> CallOp(const std::string& op, const std::vector<NamedTensor>& inputs,
                                 const Attributes& attributes = {},
                                 const std::string& device = "") const;
  absl::StatusOr<std::vector<OpInfo>> ListOps() const;

 private:
  Client(std::shared_ptr<const Connection> connection, ClientOptions options)
      : connection_(std::move(connection)), options_(std::move(options)) {}

  std::shared_ptr<const Connection> connection_;
  ClientOptions options_;
};

}  // namespace sparseops::client
