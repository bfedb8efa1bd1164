#include "client/cpp/internal/call.h"

#include <algorithm>

#include "client/cpp/internal/connection.h"

namespace sparseops::client {

Clock::time_point Call::wake_time() const {
  Clock::time_point wake = deadline_;
  for (const RequestState& state : requests_) {
    if (state.pending) wake = std::min(wake, state.due);
  }
  return wake;
}

void Call::Advance() {
  while (const Round* round = plan_.round()) {
    const Clock::time_point now = Clock::now();
    if (requests_.empty()) BeginRound(*round, now);
    for (size_t i = 0; i < requests_.size(); ++i) {
      if (requests_[i].pending) AdvanceRequest(i, *round, now);
    }
    if (std::ranges::any_of(requests_, &RequestState::pending)) return;
    plan_.Resume(std::exchange(replies_, {}));
    // A reply may lie in its session's shared region, so the session is not reused before this.
    for (RequestState& state : requests_) {
      if (state.answered) queue_.KeepIfReusable(std::move(state.answered));
    }
    requests_.clear();
  }
}

void Call::OnAttemptDone(const Attempt* done) {
  const auto is_done = [done](const InFlight& one) { return one.attempt.get() == done; };
  size_t i = 0;
  while (std::ranges::none_of(requests_[i].in_flight, is_done)) ++i;
  RequestState& state = requests_[i];
  const auto position = std::ranges::find_if(state.in_flight, is_done);
  auto [server, attempt] = std::move(*position);
  state.in_flight.erase(position);

  const Round& round = *plan_.round();
  Outcome outcome = server->Finish(*attempt, IsChange(round.rpc));
  if (outcome.resend) {
    state.due = {};
    return;
  }
  if (outcome.status.ok()) {
    replies_[i] = std::move(attempt->reply);
    state.answered = std::move(attempt);
    return Close(state);
  }
  // A proxy that was told of the deadline may be the first to report it.
  const bool expired =
      absl::IsDeadlineExceeded(outcome.status) ||
      (attempt->status.error_code() == grpc::DEADLINE_EXCEEDED && Clock::now() >= deadline_);
  if (expired) outcome.status = TimedOut(server->address(), options_.timeout);
  queue_.KeepIfReusable(std::move(attempt));
  if (!state.in_flight.empty()) return;  // another replica may still answer
  const auto due =
      state.retries.NextAttempt(outcome, cluster_.replicas(round.requests[i].shard) - 1);
  if (!due.ok()) return Fail(i, due.status());
  state.due = *due;
}

void Call::BeginRound(const Round& round, Clock::time_point now) {
  replies_.assign(round.requests.size(), absl::Status(absl::StatusCode::kUnknown, ""));
  for (size_t i = 0; i < round.requests.size(); ++i) {
    requests_.push_back({Retries(options_, start_), now + round.delay});
  }
}

void Call::AdvanceRequest(size_t i, const Round& round, Clock::time_point now) {
  RequestState& state = requests_[i];
  const ShardRequest& request = round.requests[i];
  if (cancelled_) return Fail(i, state.retries.FinalError(Interrupted()));
  if (now >= deadline_) {
    if (state.in_flight.empty() && state.retries.started()) return Fail(i, state.retries.GiveUp());
    const std::string& address = state.in_flight.empty() ? cluster_.address(request.shard)
                                                         : state.in_flight.back().server->address();
    return Fail(i, state.retries.FinalError(TimedOut(address, options_.timeout)));
  }
  if (now < state.due) return;
  for (const InFlight& late : state.in_flight) late.attempt->OnLate();
  if (!state.in_flight.empty() && !ShouldAskAnotherReplica(state, request.shard)) {
    state.due = now + LateAfter(options_) / 8;
    return;
  }
  const Connection& server = cluster_.Pick(request.shard);
  const Timeout left = options_.timeout ? Timeout(deadline_ - now) : std::nullopt;
  state.in_flight.push_back({&server, server.StartCall(round.rpc, request.message, left, queue_)});
  state.in_flight.back().attempt->owner = owner_;
  state.due = now + LateAfter(options_);
}

// A request that is late on one replica also goes to another, while the earlier attempts go on. If
// the server of an earlier attempt has shown since that it is alive, the call is only slow. So a
// long call runs at most twice.
bool Call::ShouldAskAnotherReplica(const RequestState& state, int shard) const {
  const InFlight& latest = state.in_flight.back();
  if (!latest.server->replica()) return false;
  latest.server->Suspect(latest.attempt->start);
  const auto is_alive = [](const InFlight& earlier) { return earlier.server->Usable(); };
  return options_.retry &&
         std::none_of(state.in_flight.begin(), state.in_flight.end() - 1, is_alive) &&
         cluster_.Usable(shard);
}

void Call::Close(RequestState& state) {
  for (InFlight& unanswered : state.in_flight) queue_.Abandon(std::move(unanswered.attempt));
  state.in_flight.clear();
  state.pending = false;
}

void Call::Fail(size_t i, const absl::Status& status) {
  Close(requests_[i]);
  replies_[i] = status;
}

}  // namespace sparseops::client
