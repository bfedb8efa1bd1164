// Calls to one server, as raw buffers.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/impl/rpc_method.h>
#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cpp/types.h"

namespace sparseops::client {

enum class Method : uint8_t {
  kCreateTable,
  kDropTable,
  kGetTable,
  kListTables,
  kLookup,
  kUpdate,
  kRead,
  kWrite,
  kDelete,
  kCallOp,
  kListOps,
  kAlterTable,
  kRunProgram,
  kRunUpdateProgram,
  // The rest are streams.
  kExport,
  kImport,
};

struct PendingCall;

// A streaming call. The timeout applies to each message. Destroying it cancels an unfinished call.
// For one thread.
class MessageStream {
 public:
  MessageStream(const MessageStream&) = delete;
  ~MessageStream();

  // False if the server has ended the call; Read then says how.
  absl::StatusOr<bool> Write(const grpc::ByteBuffer& message, bool last = false);
  // After the last message, the server's error or nothing.
  absl::StatusOr<std::optional<grpc::ByteBuffer>> Read();

 private:
  friend class Connection;

  MessageStream(std::string address, ClientOptions options);

  // Waits for the operation in progress, and returns whether it succeeded.
  absl::StatusOr<bool> Await();

  std::string address_;
  ClientOptions options_;
  std::unique_ptr<PendingCall> call_;  // null once it has ended
  absl::Status end_;
  std::chrono::steady_clock::time_point last_asked_;  // whether it is interrupted
};

// Thread-safe.
class Connection {
 public:
  static absl::StatusOr<std::shared_ptr<const Connection>> Open(const std::string& address);

  // Returns by the timeout whatever the server does.
  absl::StatusOr<grpc::ByteBuffer> Call(Method method, const grpc::ByteBuffer& request,
                                        const ClientOptions& options) const;
  absl::StatusOr<std::unique_ptr<MessageStream>> Start(Method method,
                                                       const ClientOptions& options) const;

 private:
  explicit Connection(const std::string& address);

  std::string address_;
  mutable std::vector<std::atomic<bool>> quick_;  // by Method: whether its last call was
  std::shared_ptr<grpc::Channel> channel_;
  std::vector<grpc::internal::RpcMethod> methods_;  // by Method
};

}  // namespace sparseops::client
