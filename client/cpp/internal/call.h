#pragma once

#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "client/cpp/internal/cluster.h"
#include "client/cpp/internal/plan.h"
#include "client/cpp/internal/queue.h"

namespace sparseops::client {

class Connection;

// A plan that is being carried out: it sends each round's requests, retries them, and enforces the
// timeout. It never waits. Its driver (see driver.h) waits on the queue until an attempt comes back
// or until wake_time(), and then calls Advance.
//
// It is for the driver's thread. It borrows all its arguments, and must live until it is done.
class Call {
 public:
  // It sets Attempt::owner to `owner`, so that a driver of many calls can tell whose an attempt is.
  Call(const Cluster& cluster, const ClientOptions& options, AnyPlan& plan, Queue& queue,
       Clock::time_point start, void* owner = nullptr)
      : cluster_(cluster),
        options_(options),
        plan_(plan),
        queue_(queue),
        owner_(owner),
        start_(start),
        deadline_(Later(start, options.timeout)) {}

  bool done() const { return plan_.round() == nullptr; }
  Clock::time_point wake_time() const;

  // Does everything that can be done without waiting.
  void Advance();

  // Call Advance after either of these.
  void OnAttemptDone(const Attempt* done);
  void Cancel() { cancelled_ = true; }

 private:
  struct InFlight {
    const Connection* server;
    std::unique_ptr<Attempt> attempt;
  };

  // The state of one request of the current round.
  struct RequestState {
    Retries retries;
    Clock::time_point due;  // of its next attempt, or of the next check on a late one
    bool pending = true;
    absl::InlinedVector<InFlight, 1> in_flight;  // only replicas get more than one at a time
    std::unique_ptr<Attempt> answered;           // the attempt that got the reply
  };

  void BeginRound(const Round& round, Clock::time_point now);
  void AdvanceRequest(size_t i, const Round& round, Clock::time_point now);
  bool ShouldAskAnotherReplica(const RequestState& state, int shard) const;
  void Close(RequestState& state);
  void Fail(size_t i, const absl::Status& status);

  const Cluster& cluster_;
  const ClientOptions& options_;
  AnyPlan& plan_;
  Queue& queue_;
  void* const owner_;
  const Clock::time_point start_;
  const Clock::time_point deadline_;
  bool cancelled_ = false;
  std::vector<RequestState> requests_;
  Replies replies_;
};

}  // namespace sparseops::client
