// Keeps a change that this client has given up from being applied after a later one. A stalled
// server or a proxy could otherwise deliver it late. ChangeAttempt in service.proto is the
// protocol.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/synchronization/mutex.h"
#include "client/cpp/internal/retries.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops::client {

// What the client remembers about an attempt at a change while it is in flight.
struct SentChange {
  uint64_t id = 0;
  int64_t withdrawals = 0;  // how many attempts this process had withdrawn when it was sent
  // Halfway to its deadline. If the server reports the deadline as passed before this time, the
  // client's estimate of the server's clock was wrong.
  Clock::time_point halfway = Clock::time_point::min();
};

// Gives up an attempt. The next change from this process to each server tells that server so. It is
// thread-safe.
void Withdraw(const SentChange& change);

// Tracks one server's clock, and the withdrawals that the server has been told of. It is
// thread-safe, and belongs to a Connection.
class ChangeGuard {
 public:
  // Fills in `attempt` for a change that is about to be sent.
  SentChange Begin(std::optional<Clock::time_point> deadline, v1::ChangeAttempt& attempt);

  // Takes the server's time from a reply. `applied` is the change that the reply accepted, if any.
  void OnReply(const v1::ServerTime& time, const std::optional<SentChange>& applied);

 private:
  absl::Mutex mutex_;
  v1::ServerTime server_time_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point received_at_ ABSL_GUARDED_BY(mutex_);  // when that time arrived
  int64_t withdrawals_told_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace sparseops::client
