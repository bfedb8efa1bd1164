// Unary calls to one server, as raw buffers.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/impl/rpc_method.h>
#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <memory>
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
};

// Thread-safe.
class Connection {
 public:
  static absl::StatusOr<std::shared_ptr<const Connection>> Open(const std::string& address);

  // Returns by the timeout whatever the server does.
  absl::StatusOr<grpc::ByteBuffer> Call(Method method, const grpc::ByteBuffer& request,
                                        const ClientOptions& options) const;

 private:
  explicit Connection(const std::string& address);

  std::string address_;
  mutable std::vector<std::atomic<bool>> quick_;  // by Method: whether its last call was
  std::shared_ptr<grpc::Channel> channel_;
  std::vector<grpc::internal::RpcMethod> methods_;  // by Method
};

}  // namespace sparseops::client
