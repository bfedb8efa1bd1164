// Single attempts at calls to one server, as raw buffers.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/impl/rpc_method.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "client/cpp/method.h"
#include "client/cpp/retries.h"

namespace sparseops::client {

// All that gRPC refers to until an attempt is over.
struct Attempt {
  grpc::ClientContext context;
  grpc::ByteBuffer reply;
  grpc::Status status;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> stream;
  bool succeeded = false;  // its last operation
  bool abandoned = false;
  void* owner = nullptr;  // for whoever waits on the queue
};

// Where attempts come back when an operation is done. Waiting on any queue does the I/O of all
// connections. For one thread at a time.
class Queue {
 public:
  // Null if none comes back in time.
  Attempt* Next(Seconds wait);
  // The same without sleeping. One thread of the process does it at a time; others give up.
  Attempt* Poll(Clock::time_point end);

  // gRPC finishes a cancelled attempt only once its bytes are written, which a stalled server puts
  // off without end. So it is kept here until it comes back, and the queue must live that long.
  void Abandon(std::unique_ptr<Attempt> attempt);
  // Whether all of those have, on a queue that has no others.
  bool Drained();

  grpc::CompletionQueue* get() { return &queue_; }

 private:
  grpc::CompletionQueue queue_;
  int64_t abandoned_ = 0;
};

// Thread-safe.
class Connection {
 public:
  struct Role {
    std::string shard;     // "I/N", which the server checks; empty for a client of one server
    bool replica = false;  // calls are spread over all that the address resolves to
  };

  static absl::StatusOr<std::unique_ptr<Connection>> Open(const std::string& address,
                                                          const ClientOptions& options, Role role);

  // It comes back with the reply and the status. The server is told of `time_left`.
  std::unique_ptr<Attempt> StartCall(Method method, const grpc::ByteBuffer& request,
                                     Timeout time_left, Queue& queue) const;
  // It comes back when the stream can be used.
  std::unique_ptr<Attempt> StartStream(Method method, Queue& queue) const;

  // Takes note of how an attempt has ended, and explains it. `change` says whether the server may
  // have got all of one.
  Failure Judge(const Attempt& attempt, bool change) const;
  // False from a lost connection until there is a new one.
  bool Usable() const;

  const std::string& address() const { return address_; }

 private:
  Connection() = default;

  std::unique_ptr<Attempt> NewAttempt() const;
  std::string_view Hint(std::string_view message) const;

  std::string address_;
  std::string shard_;
  std::string authorization_;
  bool tls_ = false;
  std::shared_ptr<grpc::Channel> channel_;
  std::vector<grpc::internal::RpcMethod> methods_;  // by Method
  mutable std::atomic<bool> ever_reached_ = false;
  mutable std::atomic<bool> lost_ = false;
};

}  // namespace sparseops::client
