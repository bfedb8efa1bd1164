#include "server/transport/call.h"

#include <algorithm>

#include "common/wire/attempt.h"
#include "common/wire/convert.h"
#include "server/transport/compression.h"

namespace sparseops {

grpc::ByteBuffer Call::EmptyMessage() {
  const grpc::Slice nothing;
  return {&nothing, 1};
}

std::optional<uint32_t> Call::PushbackMs(const absl::Status& status, JobQueue::Duration wait) {
  if (!IsRetryable(status)) return std::nullopt;
  const int64_t pushback = std::chrono::ceil<std::chrono::milliseconds>(wait / 2).count();
  return std::clamp<int64_t>(pushback, 10, 1000);
}

Call::Call(CallResources& resources, Route& route) : resources_(resources), route_(&route) {
  resources_.pollers.Hold();
  grpc_context_.AsyncNotifyWhenDone(static_cast<Event*>(&end_));
}

void Call::Begin() {
  entry_.emplace(resources_.open_calls, grpc_context_);
  const auto time_left = grpc_context_.deadline() - std::chrono::system_clock::now();
  context_.deadline = Clock::now() + std::min<Clock::duration>(time_left, std::chrono::years(100));
}

void Call::Release() {
  if (--holds_ == 0) Destroy();
}

void Call::Destroy() {
  Pollers& pollers = resources_.pollers;
  delete this;
  pollers.Release();
}

std::string_view Call::Metadata(const char* key) const {
  const auto& metadata = grpc_context_.client_metadata();
  const auto entry = metadata.find(key);
  if (entry == metadata.end()) return {};
  return {entry->second.data(), entry->second.size()};
}

absl::Status Call::CheckToken() const {
  const Credentials& credentials = resources_.parts.credentials;
  if (!credentials.options().has_tokens()) return absl::OkStatus();
  return credentials.tokens()->Check(Metadata("authorization"), route_->access);
}

absl::Status Call::CheckMayRun() const {
  if (is_probe()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckToken());
  const std::string_view shard = Metadata("sparseops-shard");
  if (shard.empty() && route_->changes_tables && !resources_.parts.shard.whole()) {
    return absl::FailedPreconditionError(
        Cat("this server is shard ", resources_.shard_name,
            ", and a change must reach them all; connect with the addresses of all shards"));
  }
  if (!shard.empty() && shard != resources_.shard_name) {
    return absl::FailedPreconditionError(Cat("this server is shard ", resources_.shard_name,
                                             ", but the client's address list has it as shard ",
                                             Quoted(shard)));
  }
  return resources_.activity.refuses_requests() ? Stopping() : absl::OkStatus();
}

void Call::DecompressIfSmall(Message& message) const {
  if (!IsCompressed(message.encoded) || message.size() >= kMaxSmallBytes) return;
  Decompress(message.encoded, [&](int64_t bytes) {
    return bytes < kMaxSmallBytes && bytes <= resources_.options.max_message_bytes
               ? absl::OkStatus()
               : absl::CancelledError();
  }).IgnoreError();
}

absl::Status Call::DecompressWithinLimits(Message& message) {
  if (!IsCompressed(message.encoded)) return absl::OkStatus();
  const int64_t limit = resources_.options.max_message_bytes;
  return Decompress(message.encoded, [&](int64_t bytes) {
    if (bytes > limit) {
      return absl::ResourceExhaustedError(Cat("the compressed request expands to more than ", limit,
                                              " bytes, which is the limit (--max-message-size)"));
    }
    if (!is_probe()) return charge_.GrowTo(MemoryForRequest(bytes + message.size()));
    return bytes < kMaxSmallBytes ? absl::OkStatus()
                                  : Invalid("the request is too large for a probe");
  });
}

absl::Status Call::OpenStream() {
  const int64_t limit = resources_.options.max_streams;
  if (open_stream_.emplace(route_->open_streams).value() <= limit) return absl::OkStatus();
  open_stream_.reset();
  return Retryable(absl::ResourceExhaustedError(
      Cat(limit, " such streams are open, which is the limit (--max-streams)")));
}

absl::Status Call::ReceiveAttempt(const v1::ChangeAttempt& attempt) {
  ASSIGN_OR_RETURN(const Clock::time_point deadline, resources_.attempts.Receive(attempt));
  context_.deadline = std::min(context_.deadline, deadline);
  attempt_id_ = attempt.id();
  return absl::OkStatus();
}

absl::Status Call::ReceiveAttemptInMetadata() {
  if (route_->access < Access::kWrite) return absl::OkStatus();
  const std::string_view bytes = Metadata(kAttemptKey);
  if (bytes.empty()) return absl::OkStatus();
  v1::ChangeAttempt attempt;
  if (attempt.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return ReceiveAttempt(attempt);
  }
  return Invalid("the metadata ", kAttemptKey, " is not a ChangeAttempt");
}

void Call::AddTimeToTrailers() {
  if (attempt_id_ == 0) return;
  grpc_context_.AddTrailingMetadata(kServerTimeKey, resources_.attempts.Now().SerializeAsString());
}

absl::Status Call::CheckClientWaits(Clock::time_point now) const {
  if (now >= context_.deadline)
    return absl::DeadlineExceededError("the call's deadline has passed");
  if (!over_ && !resources_.attempts.IsWithdrawn(attempt_id_)) return absl::OkStatus();
  return absl::CancelledError("the client has given the call up");
}

absl::Status Call::RunMetered(absl::FunctionRef<absl::Status()> handler) {
  const MemoryMeter meter(charge_);
  absl::Status status = Refusable(handler);
  if (status.ok() || !MemoryBudget::WouldRefuseAgain(status, charge_.least_loan())) return status;
  // The call's own memory is what the tables lack, so a retry would fail too.
  return {status.code(), status.message()};
}

void Call::CountOutcome(const absl::Status& status) {
  route_->metrics.CountCall(status.code());
  if (!status.ok()) resources_.parts.on_failure();
}

void Call::Finish(const absl::Status& status, JobQueue::Duration wait) {
  if (const auto pushback = PushbackMs(status, wait)) {
    grpc_context_.AddTrailingMetadata("grpc-retry-pushback-ms", Cat(*pushback));
  }
  AddTimeToTrailers();
  // Tells clients that the status is the server's own, and not one that a proxy made up.
  grpc_context_.AddTrailingMetadata("sparseops-verdict", "1");
  stream_.Finish(ToWire(status), tag());
}

}  // namespace sparseops
