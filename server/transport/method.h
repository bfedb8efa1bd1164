// The interface between the protocols and the transport. A protocol lists its methods, and the
// transport applies tokens, limits and metrics to all of them. Handlers run on many threads at
// once.
#pragma once

#include <functional>
#include <vector>

#include "common/wire/codec.h"
#include "server/security/access.h"
#include "server/transport/call_context.h"

namespace sparseops {

// A method that answers each request with one reply.
struct Method {
  const char* path;  // "/package.Service/Method"
  const char* name;  // for metrics and errors
  // From kWrite up, the method is a change. It never runs on a network thread, since it may have to
  // wait for another change. With kAnyone it is a probe: it must be quick, and a client that lacks
  // a token is taken to have sent an empty message.
  Access access;
  // It may clear `request` once it has decoded it, to free the memory early. It may be interrupted
  // and called again with the same request; see WorkScope. The reply's tensors are encoded after it
  // has returned, so they must own their data.
  std::function<absl::StatusOr<Message>(const CallContext&, Message& request)> handle;
  // If this is set, a call is a stream of requests, which are accepted one by one and answered in
  // order. It makes the reply to a request that failed or was refused, and the stream goes on.
  grpc::ByteBuffer (*error_reply)(const Message& request, const absl::Status&) = nullptr;
};

// Both directions of a call, for the thread of its handler. Read and Write block, and return false
// once the call is over.
class MessageStream {
 public:
  virtual bool Read(Message& message) = 0;
  virtual bool Write(Message message) = 0;
  virtual bool IsOver() const = 0;
  // Says that a change may be applied from now on. The client must learn the outcome, so no later
  // message is refused because of a token, the memory limit or a stopping server.
  virtual void Commit() {}

 protected:
  ~MessageStream() = default;
};

// A method whose one job spans many messages. Each call has a thread of its own, and may block.
struct StreamMethod {
  const char* path;
  const char* name;
  Access access;
  std::function<absl::Status(const CallContext&, MessageStream&)> handle;
};

// All that a server serves. Each protocol adds its own methods.
struct MethodList {
  std::vector<Method> methods;
  std::vector<StreamMethod> stream_methods;
};

}  // namespace sparseops
