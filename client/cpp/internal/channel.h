#pragma once

#include <grpcpp/channel.h>

#include <memory>

#include "client/cpp/internal/queue.h"
#include "common/wire/methods.h"

namespace sparseops::client {

// A gRPC channel on which our methods are registered, and whose calls carry raw buffers. It is
// thread-safe. An attempt that it has started keeps the underlying channel alive.
class Channel {
 public:
  explicit Channel(std::shared_ptr<grpc::Channel> channel);
  ~Channel();

  grpc_connectivity_state State(bool try_to_connect) const {
    return channel_->GetState(try_to_connect);
  }

  // The attempt comes back on `queue` with its reply and its status.
  void StartCall(Rpc rpc, const grpc::ByteBuffer& request, Attempt& attempt, Queue& queue) const;

  // These set the attempt's stream. The attempt comes back on `queue` when that can be used.
  void StartStream(Rpc rpc, Attempt& attempt, Queue& queue) const;
  void StartSession(Attempt& attempt, Queue& queue) const;

 private:
  struct Methods;

  const std::shared_ptr<grpc::Channel> channel_;
  const std::unique_ptr<Methods> methods_;
};

}  // namespace sparseops::client
