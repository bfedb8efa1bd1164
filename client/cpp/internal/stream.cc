#include "client/cpp/internal/stream.h"

#include <algorithm>
#include <thread>

#include "client/cpp/internal/call.h"
#include "client/cpp/internal/connection.h"
#include "client/cpp/internal/process.h"

namespace sparseops::client {

MessageStream::MessageStream(const Endpoint& endpoint, int shard, Method method)
    : cluster_(endpoint.cluster),
      options_(endpoint.options),
      shard_(shard),
      server_(cluster_->Pick(shard)),
      queue_(std::make_unique<Queue>()),
      attempt_(server_.StartStream(method, *queue_)),
      last_asked_(Clock::now()) {}

MessageStream::~MessageStream() {
  if (Forked()) {  // they are the parent's
    std::ignore = attempt_.release();
    std::ignore = queue_.release();
    return;
  }
  if (attempt_) {
    attempt_->stream->Finish(&attempt_->status, attempt_.get());
    queue_->Abandon(std::move(attempt_));
  }
  Retire(std::move(queue_));
}

absl::StatusOr<bool> MessageStream::Await(bool reading) {
  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline = Later(start, options_->timeout);
  Clock::time_point late = start + Patience(*options_);
  while (end_.status.ok()) {
    // Messages may follow each other too closely for any one wait to reach the period.
    const Clock::time_point now = Clock::now();
    if (options_->interrupted && now - last_asked_ >= kInterruptPeriod) {
      last_asked_ = now;
      if (options_->interrupted()) break;
    }
    if (queue_->Next(std::min<Seconds>(deadline - now, kInterruptPeriod)) != nullptr) {
      return reading ? attempt_->reply.Valid() : attempt_->succeeded;
    }
    if (now >= deadline) {
      end_.status = TimedOut(server_.address(), options_->timeout);
    } else if (now >= late) {
      late = now + Patience(*options_);
      if (reading) SendEmptyMessage();
      if (ShouldLeave(start)) {
        end_ = {absl::UnavailableError(Cat("replica ", Quoted(server_.address()), " is silent")),
                /*may_have_applied=*/false, /*ever_reached=*/true};
      }
    }
  }
  end_.status.Update(Interrupted());
  queue_->Abandon(std::move(attempt_));
  return end_.status;
}

bool MessageStream::ShouldLeave(Clock::time_point since) const {
  if (!server_.replica()) return false;
  server_.Suspect(since);
  const bool speaks = server_.Usable();
  const bool had_time_to_connect = Clock::now() >= since + 2 * Patience(*options_);
  if (!restartable_ || !had_time_to_connect || !cluster_->Usable(shard_)) return false;
  // Behind a name, the server that speaks may be another one. That is worth one new start.
  return !speaks || (first_try_ && cluster_->replicas(shard_) == 1);
}

void MessageStream::SendEmptyMessage() {
  const bool only_reading =
      !attempt_->overlapping && attempt_->succeeded && !attempt_->reply.Valid();
  if (half_closed_ || !only_reading) return;
  const grpc::Slice nothing;
  attempt_->overlapping = true;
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

absl::StatusOr<std::optional<grpc::ByteBuffer>> MessageStream::Read() {
  RETURN_IF_ERROR(CheckNotForked());
  if (attempt_) {
    attempt_->stream->Read(&attempt_->reply, attempt_.get());
    ASSIGN_OR_RETURN(const bool received, Await(/*reading=*/true));
    if (received) {
      grpc::ByteBuffer message;
      message.Swap(&attempt_->reply);
      return message;
    }
    attempt_->stream->Finish(&attempt_->status, attempt_.get());
    RETURN_IF_ERROR(Await().status());
    end_ = server_.Judge(*attempt_, may_apply_);
    attempt_.reset();
  }
  RETURN_IF_ERROR(end_.status);
  return std::nullopt;
}

absl::StatusOr<std::shared_ptr<MessageStream>> Transfer::Start(const Endpoint& endpoint, int shard,
                                                               Method method) {
  const std::shared_ptr<MessageStream> stream(new MessageStream(endpoint, shard, method));
  streams_.push_back(stream);
  stream->restartable_ = options_->retry;
  stream->first_try_ = !retries_;
  RETURN_IF_ERROR(stream->Await().status());  // a failure to connect shows in Read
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
    Failure failure = {.ever_reached = true};
    size_t other_replicas = 0;
    for (const auto& stream : std::exchange(streams_, {})) {
      stream->restartable_ = false;
      if (stream->end_.status.code() != status.code()) continue;
      if (!failure.may_have_applied) failure = stream->end_;
      other_replicas = stream->cluster_->replicas(stream->shard_) - 1;
    }
    if (status.ok()) return absl::OkStatus();
    failure.status = status;
    if (!retries_) retries_.emplace(*options_, Clock::now());
    ASSIGN_OR_RETURN(const Clock::time_point due, retries_->After(failure, other_replicas));
    RETURN_IF_ERROR(Within(subject, SleepUntil(due)));
  }
}

}  // namespace sparseops::client
