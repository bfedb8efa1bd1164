#include "server/transport/call.h"

#include <algorithm>

#include "common/wire/attempt.h"
#include "common/wire/convert.h"

namespace sparseops {

grpc::ByteBuffer Dispatcher::Call::EmptyMessage() {
  const grpc::Slice nothing;
  return {&nothing, 1};
}

std::optional<uint32_t> Dispatcher::Call::PushbackMs(const absl::Status& status,
                                                     JobQueue::Duration wait) {
  if (!IsRetryable(status)) return std::nullopt;
  const int64_t pushback = std::chrono::ceil<std::chrono::milliseconds>(wait / 2).count();
  return std::clamp<int64_t>(pushback, 10, 1000);
}

Dispatcher::Call::Call(Dispatcher& dispatcher, Route& route)
    : dispatcher_(dispatcher), route_(&route) {
  ++dispatcher_.calls_;
  context_.AsyncNotifyWhenDone(static_cast<Event*>(&done_));
}

void Dispatcher::Call::Await() {
  grpc::ServerCompletionQueue* events = dispatcher_.events_.get();
  dispatcher_.RequestAsyncBidiStreaming(route_->index, &context_, &stream_, events, events, tag());
}

void Dispatcher::Call::Begin() {
  entry_.emplace(dispatcher_.open_calls_, context_);
  const auto time_left = context_.deadline() - std::chrono::system_clock::now();
  deadline_ = Clock::now() + std::min<Clock::duration>(time_left, std::chrono::years(100));
}

void Dispatcher::Call::Release() {
  if (--owners_ == 0) Destroy();
}

void Dispatcher::Call::Destroy() {
  Dispatcher& dispatcher = dispatcher_;
  delete this;
  dispatcher.ForgetCall();
}

std::string_view Dispatcher::Call::Metadata(const char* key) const {
  const auto& metadata = context_.client_metadata();
  const auto entry = metadata.find(key);
  if (entry == metadata.end()) return {};
  return {entry->second.data(), entry->second.size()};
}

absl::Status Dispatcher::Call::CheckToken() const {
  const Credentials& credentials = dispatcher_.parts_.credentials;
  if (!credentials.options().has_tokens()) return absl::OkStatus();
  return credentials.tokens()->Check(Metadata("authorization"), route_->access);
}

absl::Status Dispatcher::Call::CheckWelcome() const {
  if (is_probe()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckToken());
  const std::string_view shard = Metadata("sparseops-shard");
  if (shard.empty() && route_->changes_tables && !dispatcher_.parts_.engine.shard().whole()) {
    return absl::FailedPreconditionError(
        Cat("this server is shard ", dispatcher_.shard_,
            ", and a change must reach them all; connect with the addresses of all shards"));
  }
  if (!shard.empty() && shard != dispatcher_.shard_) {
    return absl::FailedPreconditionError(Cat("this server is shard ", dispatcher_.shard_,
                                             ", but the client's address list has it as shard ",
                                             Quoted(shard)));
  }
  return dispatcher_.draining_ ? Stopping() : absl::OkStatus();
}

void Dispatcher::Call::ExpandIfSmall(grpc::ByteBuffer& message) const {
  if (!IsCompressed(message) || SizeOf(message) >= kMaxSmallBytes) return;
  Expand(message, [&](int64_t bytes) {
    return bytes < kMaxSmallBytes && bytes <= dispatcher_.options_.max_message_bytes
               ? absl::OkStatus()
               : absl::CancelledError();
  }).IgnoreError();
}

absl::Status Dispatcher::Call::ExpandWithinLimits(grpc::ByteBuffer& message) {
  if (!IsCompressed(message)) return absl::OkStatus();
  const int64_t limit = dispatcher_.options_.max_message_bytes;
  return Expand(message, [&](int64_t bytes) {
    if (bytes > limit) {
      return absl::ResourceExhaustedError(Cat("the compressed request expands to more than ", limit,
                                              " bytes, which is the limit (--max-message-size)"));
    }
    if (!is_probe()) return charge_.GrowTo(MemoryForRequest(bytes + SizeOf(message)));
    return bytes < kMaxSmallBytes ? absl::OkStatus()
                                  : Invalid("the request is too large for a probe");
  });
}

absl::Status Dispatcher::Call::OpenStream() {
  const int64_t limit = dispatcher_.options_.max_streams;
  if (open_stream_.emplace(route_->open_streams).place() <= limit) return absl::OkStatus();
  open_stream_.reset();
  return Retryable(absl::ResourceExhaustedError(
      Cat(limit, " such streams are open, which is the limit (--max-streams)")));
}

absl::Status Dispatcher::Call::ReceiveAttempt(const v1::ChangeAttempt& attempt) {
  ASSIGN_OR_RETURN(const Clock::time_point deadline, dispatcher_.attempts_.Receive(attempt));
  deadline_ = std::min(deadline_, deadline);
  attempt_id_ = attempt.id();
  return absl::OkStatus();
}

absl::Status Dispatcher::Call::ReceiveAttemptInMetadata() {
  if (route_->access < Access::kWrite) return absl::OkStatus();
  const std::string_view bytes = Metadata(kAttemptKey);
  if (bytes.empty()) return absl::OkStatus();
  v1::ChangeAttempt attempt;
  if (attempt.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return ReceiveAttempt(attempt);
  }
  return Invalid("the metadata ", kAttemptKey, " is not a ChangeAttempt");
}

void Dispatcher::Call::AddTimeToTrailers() {
  if (attempt_id_ == 0) return;
  context_.AddTrailingMetadata(kServerTimeKey, dispatcher_.attempts_.Now().SerializeAsString());
}

absl::Status Dispatcher::Call::CheckAwaited(Clock::time_point now) const {
  if (now >= deadline_) return absl::DeadlineExceededError("the call's deadline has passed");
  if (!over_ && !dispatcher_.attempts_.IsWithdrawn(attempt_id_)) return absl::OkStatus();
  return absl::CancelledError("the client has given the call up");
}

void Dispatcher::Call::EndWork() {
  ++dispatcher_.progress_;
  --dispatcher_.working_;
}

void Dispatcher::Call::Record(const absl::Status& status) {
  route_->metrics.Count(status.code());
  if (!status.ok() && !dispatcher_.parts_.engine.Health().ok()) dispatcher_.parts_.on_device_lost();
}

void Dispatcher::Call::Finish(const absl::Status& status, JobQueue::Duration wait) {
  if (const auto pushback = PushbackMs(status, wait)) {
    context_.AddTrailingMetadata("grpc-retry-pushback-ms", Cat(*pushback));
  }
  AddTimeToTrailers();
  // Tells clients that the status is ours, and not one that a proxy made up.
  context_.AddTrailingMetadata("sparseops-verdict", "1");
  stream_.Finish(ToWire(status), tag());
}

}  // namespace sparseops
