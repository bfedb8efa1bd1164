// What a protocol gives the server: lists of methods. Tokens, limits and metrics are applied to all
// of them by the dispatcher.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <functional>
#include <span>

#include "server/engine/engine.h"
#include "server/security/access.h"

namespace sparseops {

// Answers one request with one reply: it decodes, calls the engine, and encodes.
struct Method {
  const char* path;  // "/package.Service/Method"
  const char* name;  // for metrics and errors
  // From kWrite up it is a change, which may wait for another however small it is. Under kAnyone it
  // must be quick, and a caller who lacks a token is taken to have sent an empty message.
  Access access;
  std::function<absl::StatusOr<grpc::ByteBuffer>(Engine&, grpc::ByteBuffer& request)> handle;
  // With this, a call is a stream of such requests, which are answered in order and admitted one by
  // one. It makes the reply to a request that failed or was refused, and the stream goes on.
  grpc::ByteBuffer (*error_reply)(const grpc::ByteBuffer& request, const absl::Status&) = nullptr;
};

// Both directions of a call. Read and Write block, and give false once the call is over.
class ByteStream {
 public:
  virtual bool Read(grpc::ByteBuffer& message) = 0;
  virtual bool Write(const grpc::ByteBuffer& message) = 0;
  virtual bool IsOver() const = 0;
  // From now on a change may be applied, so no reply is refused for a token, memory or a stop.
  virtual void Commit() {}

 protected:
  ~ByteStream() = default;
};

// One job that spans many messages. Each call has a thread of its own, and may block.
struct StreamMethod {
  const char* path;
  const char* name;
  Access access;
  std::function<absl::Status(Engine&, ByteStream&)> handle;
};

// The methods of sparseops.v1.SparseOps.
std::span<const Method> NativeMethods();
std::span<const StreamMethod> NativeStreamMethods();

}  // namespace sparseops
