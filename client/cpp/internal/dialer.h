// The way to one server, and how it is found again.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/impl/rpc_method.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "client/cpp/internal/retries.h"

namespace sparseops::client {

struct Channel {
  std::shared_ptr<grpc::Channel> grpc;
  std::vector<grpc::internal::RpcMethod> methods;  // by Method, and then Session
};

// While the server is lost it tries new channels, and the first one that connects takes over. An
// old channel would not do: it waits up to two minutes before it asks DNS again, and it counts a
// silent server as connected. A new one connects only once the server has spoken. Until then the
// old one stays in use, since it knows the last address if DNS is down. Thread-safe.
class Dialer {
 public:
  using Dial = std::function<std::shared_ptr<const Channel>()>;

  explicit Dialer(Dial dial) : dial_(std::move(dial)), current_(dial_()) {}

  // The channel for the next call.
  std::shared_ptr<const Channel> Current();
  bool Connected() const;

  // Something that began at `since` has failed. That says nothing of a channel that came later.
  void MarkLost(Clock::time_point since);
  void MarkFound();
  // False from MarkLost until a new channel has connected, or until MarkFound.
  bool Usable();

 private:
  void Redial();

  const Dial dial_;
  std::atomic<bool> lost_ = false;
  mutable std::mutex mutex_;
  std::shared_ptr<const Channel> current_;
  std::shared_ptr<const Channel> candidate_;
  Clock::time_point replaced_;
  Clock::time_point dialed_;
};

}  // namespace sparseops::client
