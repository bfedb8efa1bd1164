#include "client/cpp/internal/stream.h"

#include <algorithm>
#include <thread>

#include "client/cpp/internal/connection.h"
#include "client/cpp/internal/driver.h"
#include "client/cpp/internal/process.h"

namespace sparseops::client {

MessageStream::MessageStream(const Endpoint& endpoint, int shard, Rpc rpc)
    : cluster_(endpoint.cluster),
      options_(endpoint.options),
      shard_(shard),
      server_(cluster_->Pick(shard)),
      queue_(std::make_unique<Queue>()),
      attempt_(server_.StartStream(rpc, *queue_)),
      last_interrupt_check_(Clock::now()) {}

MessageStream::~MessageStream() {
  if (Forked()) {  // these belong to the parent process
    std::ignore = attempt_.release();
    std::ignore = queue_.release();
    return;
  }
  if (attempt_) {
    attempt_->stream->Finish(&attempt_->status, attempt_.get());
    queue_->Abandon(std::move(attempt_));
  }
  ReleaseQueue(std::move(queue_));
}

absl::StatusOr<bool> MessageStream::Await(bool reading) {
  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline = Later(start, options_->timeout);
  Clock::time_point late = start + LateAfter(*options_);
  while (outcome_.status.ok()) {
    // The period runs across waits, since a busy stream never waits for a whole one.
    const Clock::time_point now = Clock::now();
    if (options_->interrupted && now - last_interrupt_check_ >= kInterruptPeriod) {
      last_interrupt_check_ = now;
      if (options_->interrupted()) break;
    }
    if (queue_->Next(std::min<Seconds>(deadline - now, kInterruptPeriod)) != nullptr) {
      return reading ? attempt_->reply.encoded.Valid() : attempt_->succeeded;
    }
    if (now >= deadline) {
      outcome_.status = TimedOut(server_.address(), options_->timeout);
    } else if (now >= late) {
      late = now + LateAfter(*options_);
      if (reading) SendEmptyMessage();
      if (ShouldSwitchReplica(start)) {
        outcome_ = {
            absl::UnavailableError(Cat("replica ", Quoted(server_.address()), " is silent")),
            /*may_have_applied=*/false, /*ever_reached=*/true};
      }
    }
  }
  outcome_.status.Update(Interrupted());
  queue_->Abandon(std::move(attempt_));
  return outcome_.status;
}

bool MessageStream::ShouldSwitchReplica(Clock::time_point since) const {
  if (!server_.replica()) return false;
  server_.Suspect(since);
  const bool is_alive = server_.Usable();
  const bool had_time_to_connect = Clock::now() >= since + 2 * LateAfter(*options_);
  if (!restartable_ || !had_time_to_connect || !cluster_->Usable(shard_)) return false;
  // If one name stands for all replicas, the server that is alive may not be this stream's. That
  // is worth one restart.
  return !is_alive || (first_attempt_ && cluster_->replicas(shard_) == 1);
}

void MessageStream::SendEmptyMessage() {
  const bool only_reading =
      !attempt_->has_second_operation && attempt_->succeeded && !attempt_->reply.encoded.Valid();
  if (half_closed_ || !only_reading) return;
  const grpc::Slice nothing;
  attempt_->has_second_operation = true;
  attempt_->stream->Write(grpc::ByteBuffer(&nothing, 1), attempt_.get());
}

absl::StatusOr<bool> MessageStream::Write(const grpc::ByteBuffer& message, bool last) {
  RETURN_IF_ERROR(CheckNotForked());
  if (!attempt_ || !attempt_->succeeded) return false;
  grpc::WriteOptions options;
  if (last) options.set_last_message();
  half_closed_ = last;
  attempt_->stream->Write(message, options, attempt_.get());
  return Await();
}

absl::StatusOr<std::optional<Message>> MessageStream::Read() {
  RETURN_IF_ERROR(CheckNotForked());
  if (attempt_) {
    attempt_->stream->Read(&attempt_->reply.encoded, attempt_.get());
    ASSIGN_OR_RETURN(const bool received, Await(/*reading=*/true));
    if (received) return std::move(attempt_->reply);
    attempt_->stream->Finish(&attempt_->status, attempt_.get());
    RETURN_IF_ERROR(Await().status());
    outcome_ = server_.Finish(*attempt_, committing_);
    attempt_.reset();
  }
  RETURN_IF_ERROR(outcome_.status);
  return std::nullopt;
}

absl::StatusOr<std::shared_ptr<MessageStream>> Transfer::Start(const Endpoint& endpoint, int shard,
                                                               Rpc rpc) {
  const std::shared_ptr<MessageStream> stream(new MessageStream(endpoint, shard, rpc));
  streams_.push_back(stream);
  stream->restartable_ = options_->retry;
  stream->first_attempt_ = !retries_;
  RETURN_IF_ERROR(stream->Await().status());  // Read reports a failure to connect
  return stream;
}

absl::Status Transfer::SleepUntil(Clock::time_point end) const {
  for (Clock::time_point now = Clock::now(); now < end; now = Clock::now()) {
    std::this_thread::sleep_until(std::min(end, now + kInterruptPeriod));
    if (options_->interrupted && options_->interrupted()) return Interrupted();
  }
  return absl::OkStatus();
}

absl::Status Transfer::Run(std::string_view subject, const std::function<absl::Status()>& attempt) {
  RETURN_IF_ERROR(CheckNotForked());
  RETURN_IF_ERROR(CheckTimeouts(*options_));
  retries_.reset();
  while (true) {
    const absl::Status status = attempt();
    // The streams that ended with this error know whether it is retryable.
    Outcome failure = {.ever_reached = true};
    size_t other_replicas = 0;
    for (const auto& stream : std::exchange(streams_, {})) {
      stream->restartable_ = false;
      if (stream->outcome_.status.code() != status.code()) continue;
      if (!failure.may_have_applied) failure = stream->outcome_;
      other_replicas = stream->cluster_->replicas(stream->shard_) - 1;
    }
    if (status.ok()) return absl::OkStatus();
    failure.status = status;
    if (!retries_) retries_.emplace(*options_, Clock::now());
    ASSIGN_OR_RETURN(const Clock::time_point due, retries_->NextAttempt(failure, other_replicas));
    RETURN_IF_ERROR(Within(subject, SleepUntil(due)));
  }
}

}  // namespace sparseops::client
