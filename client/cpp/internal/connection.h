#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "client/cpp/internal/dialer.h"

namespace sparseops::client {

class Session;

// Starts attempts on one server, and interprets how they end. It is thread-safe, and belongs to a
// Cluster.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  struct Role {
    std::string shard;     // "I/N", which the server checks; empty for a client of one server
    bool replica = false;  // calls are spread over all the servers that the address resolves to
  };

  static absl::StatusOr<std::shared_ptr<Connection>> Open(const std::string& address,
                                                          const ClientOptions& options, Role role);

  // Sends a request, in a session if that is faster. The attempt comes back on `queue` with its
  // reply and its status. The server is told of `time_left`.
  std::unique_ptr<Attempt> StartCall(Rpc rpc, const Message& request, Timeout time_left,
                                     Queue& queue) const;
  // The attempt comes back on `queue` when its stream can be used.
  std::unique_ptr<Attempt> StartStream(Rpc rpc, Queue& queue) const;

  // Call this once for each attempt that has ended. `is_change` says whether the server may have
  // received a whole change.
  Outcome Finish(const Attempt& attempt, bool is_change) const;

  // Reports that the reply to something sent at `since` is so late that the server may be gone.
  void Suspect(Clock::time_point since) const { dialer_->MarkLost(since); }
  // False from when the server is lost or suspected until it has answered again.
  bool Usable() const { return dialer_->Usable(); }
  bool Connected() const { return dialer_->Connected(); }

  bool replica() const { return replica_; }
  const std::string& address() const { return address_; }

 private:
  Connection() = default;

  void AddMetadata(Attempt& attempt) const;
  // Makes an attempt that is not in a session.
  std::unique_ptr<Attempt> NewAttempt(Rpc rpc, Timeout time_left) const;
  // Returns null if the request should be a plain call.
  std::unique_ptr<Session> SessionFor(const Message& request, Queue& queue) const;
  // Tells `guard_` how an attempt has ended. Returns true for a change that was refused only
  // because its deadline was set too early, and that should be sent again.
  bool UpdateGuard(const Attempt& attempt) const;
  Outcome ServerLost(const Attempt& attempt, bool is_change) const;

  std::string address_;
  std::string shard_;
  std::string authorization_;
  bool tls_ = false;
  bool replica_ = false;
  bool shared_memory_ = false;
  mutable std::optional<Dialer> dialer_;
  mutable std::atomic<Clock::time_point> no_sessions_until_;
  // Each session holds a copy of this, so its use count says how many there are.
  const std::shared_ptr<char> session_count_ = std::make_shared<char>();
  mutable std::atomic<bool> ever_reached_ = false;
  mutable ChangeGuard guard_;
};

}  // namespace sparseops::client
