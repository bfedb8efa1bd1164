#include "server/rpc/call.h"

#include <algorithm>

#include "proto/convert.h"

namespace sparseops {

grpc::ByteBuffer Dispatcher::Call::EmptyMessage() {
  const grpc::Slice nothing;
  return {&nothing, 1};
}

std::optional<uint32_t> Dispatcher::Call::PushbackMs(const absl::Status& status,
                                                     JobQueue::Duration wait) {
  if (!IsMomentary(status)) return std::nullopt;
  const int64_t pushback = std::chrono::ceil<std::chrono::milliseconds>(wait / 2).count();
  return std::clamp<int64_t>(pushback, 10, 1000);
}

void Dispatcher::Call::Await() {
  grpc::ServerCompletionQueue* events = dispatcher_.events_.get();
  dispatcher_.RequestAsyncBidiStreaming(route_->index, &context_, &stream_, events, events, tag());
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
  if (const std::string_view shard = Metadata("sparseops-shard");
      !shard.empty() && shard != dispatcher_.shard_) {
    return absl::FailedPreconditionError(Cat("this server is shard ", dispatcher_.shard_,
                                             ", but the client's address list has it as shard ",
                                             Quoted(shard)));
  }
  return dispatcher_.draining_ ? Stopping() : absl::OkStatus();
}

absl::Status Dispatcher::Call::OpenStream() {
  const int64_t limit = dispatcher_.options_.max_streams;
  if (open_stream_.emplace(route_->open_streams).place() <= limit) return absl::OkStatus();
  open_stream_.reset();
  return Momentary(absl::ResourceExhaustedError(
      Cat(limit, " such streams are open, which is the limit (--max-streams)")));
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
  stream_.Finish(ToWire(status), tag());
}

}  // namespace sparseops
