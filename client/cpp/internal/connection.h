// Single attempts at calls to one server, as raw buffers.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "client/cpp/internal/dialer.h"
#include "client/cpp/internal/method.h"
#include "client/cpp/internal/queue.h"

namespace sparseops::client {

class Session;

// Thread-safe.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  struct Role {
    std::string shard;     // "I/N", which the server checks; empty for a client of one server
    bool replica = false;  // calls are spread over all that the address resolves to
  };

  static absl::StatusOr<std::shared_ptr<Connection>> Open(const std::string& address,
                                                          const ClientOptions& options, Role role);

  // It comes back with the reply and the status. The server is told of `time_left`.
  std::unique_ptr<Attempt> StartCall(Method method, const grpc::ByteBuffer& request,
                                     Timeout time_left, Queue& queue) const;
  // It comes back when the stream can be used.
  std::unique_ptr<Attempt> StartStream(Method method, Queue& queue) const;

  // Takes note of how an attempt has ended, and explains it. `change` says whether the server may
  // have got all of one.
  Failure Judge(const Attempt& attempt, bool change) const;
  // What was sent at `since` is so late that the server may have gone silent.
  void Suspect(Clock::time_point since) const { dialer_->MarkLost(since); }
  // False from a lost or suspect connection until there is a new one.
  bool Usable() const { return dialer_->Usable(); }
  bool Connected() const { return dialer_->Connected(); }

  bool replica() const { return replica_; }
  const std::string& address() const { return address_; }

 private:
  Connection() = default;

  void AddMetadata(Attempt& attempt) const;
  // `method` is a place in Channel::methods.
  void OpenStream(Attempt& attempt, int method, Queue& queue) const;
  // Null if the request should be a plain call.
  std::unique_ptr<Session> SessionFor(const grpc::ByteBuffer& request, Queue& queue) const;
  void AddAttempt(Attempt& attempt, Method method, Timeout time_left) const;
  // Tells `guard_` how an attempt has ended. Returns whether it was a change that met a deadline
  // that was set too early, and should be sent again.
  bool Settle(const Attempt& attempt) const;
  Failure Lost(const Attempt& attempt, bool answered, bool change) const;
  std::string_view Hint(std::string_view message) const;

  std::string address_;
  std::string shard_;
  std::string authorization_;
  bool tls_ = false;
  bool replica_ = false;
  bool shared_memory_ = false;
  mutable std::optional<Dialer> dialer_;
  mutable std::atomic<Clock::time_point> no_sessions_until_;
  const std::shared_ptr<char> session_count_ = std::make_shared<char>();  // each holds a copy
  mutable std::atomic<bool> ever_reached_ = false;
  mutable ChangeGuard guard_;
};

}  // namespace sparseops::client
