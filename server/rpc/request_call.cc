#include "server/rpc/request_call.h"

#include <charconv>

#include "server/rpc/caller.h"

namespace sparseops {

void Dispatcher::AwaitRequest(Route& route) {
  (new RequestCall(*this, route, route.method->error_reply != nullptr))->Await();
}

void Dispatcher::RequestCall::Happen(bool ok) {
  switch (state_) {
    case State::kAwaited:
      if (!ok) return Destroy();
      dispatcher_.Replace(*route_);
      return Accept();
    case State::kReading:
      if (ok) return Receive();
      dispatcher_.memory_.Trim();  // gRPC may have dropped most of a large request
      if (is_stream_) return End(absl::OkStatus());
      return Refuse(absl::CancelledError("the call ended before a whole request had come"));
    case State::kWriting:
      in_flight_.reset();
      charge_.ShrinkTo(kCallBytes);
      charge_.set_buffered(true);
      return ok ? Read() : End(absl::CancelledError());
    case State::kFinishing:
      return Destroy();
  }
}

void Dispatcher::RequestCall::Accept() {
  deadline_ = context_.deadline();
  if (is_probe() && !CheckToken().ok()) {  // a stranger's bytes are not taken in
    request_ = EmptyMessage();
    return Submit();
  }
  absl::Status status = CheckWelcome();
  if (status.ok()) status = Admit();
  return status.ok() ? Read() : Refuse(status);
}

// A client may announce a large request, which is then refused before it has been sent.
absl::Status Dispatcher::RequestCall::Admit() {
  if (is_stream_) {
    RETURN_IF_ERROR(OpenStream());
    charge_.set_bulk(true);
    return charge_.GrowTo(kCallBytes);
  }
  in_flight_.emplace(dispatcher_.in_flight_);
  const std::string_view announced = Metadata("sparseops-request-bytes");
  uint32_t bytes = 0;
  std::from_chars(announced.begin(), announced.end(), bytes);
  RETURN_IF_ERROR(CheckSize(bytes));
  RETURN_IF_ERROR(Reserve(bytes));
  return bytes > 0 ? queue().CheckRoom(TimeLeft()) : absl::OkStatus();
}

absl::Status Dispatcher::RequestCall::CheckSize(int64_t request_bytes) const {
  const int64_t limit = dispatcher_.options_.max_message_bytes;
  if (request_bytes <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(Cat("the request has ", request_bytes,
                                          " bytes, but the limit is ", limit,
                                          " (--max-message-size)"));
}

absl::Status Dispatcher::RequestCall::Reserve(int64_t request_bytes) {
  if (is_probe()) return absl::OkStatus();
  const bool small = request_bytes < kMaxSmallBytes;
  lane_ = route_->access >= Access::kWrite ? &dispatcher_.changes_
          : small                          ? nullptr
                                           : &dispatcher_.large_reads_;
  charge_.set_bulk(!small || route_->access == Access::kWrite);
  charge_.ShrinkTo(MemoryForRequest(request_bytes));
  return charge_.GrowTo(MemoryForRequest(request_bytes));
}

void Dispatcher::RequestCall::Read() {
  state_ = State::kReading;
  stream_.Read(&request_, tag());
}

void Dispatcher::RequestCall::Receive() {
  const absl::Status status = is_stream_ ? CheckWelcome() : absl::OkStatus();
  return status.ok() ? Submit() : Refuse(status);
}

void Dispatcher::RequestCall::Submit() {
  arrived_ = Clock::now();
  if (!in_flight_) in_flight_.emplace(dispatcher_.in_flight_);
  route_->metrics.Received(SizeOf(request_));
  BeginWork();
  if (is_probe()) return Run([] {});
  absl::Status status = Reserve(SizeOf(request_));
  if (status.ok()) {  // once it is submitted, `this` may be gone
    status = lane_ != nullptr ? SubmitTo(*lane_, *this, TimeLeft())
                              : dispatcher_.SubmitSmallRead(*this, TimeLeft());
  }
  if (!status.ok()) Reply(Within(route_->name, status));
}

void Dispatcher::RequestCall::Run(absl::FunctionRef<void()> on_waiting) {
  if (dispatcher_.drained_ && !is_probe()) return Reply(Stopping());
  if (TimeLeft().count() < 0) return Reply(absl::DeadlineExceededError("expired before it ran"));
  const Clock::time_point start = Clock::now();
  std::optional<Clock::time_point> waits_since;
  const auto begin_waiting = [&] {
    waits_since = waits_since.value_or(Clock::now());
    on_waiting();
  };
  const absl::StatusOr<grpc::ByteBuffer> reply = Refusable([&] { return Handle(begin_waiting); });
  const Clock::time_point end = Clock::now();
  if (!is_probe()) queue().Record(waits_since.value_or(end) - start);
  route_->metrics.Ran(start - arrived_, end - start);
  Reply(reply);
}

absl::StatusOr<grpc::ByteBuffer> Dispatcher::RequestCall::Handle(
    absl::FunctionRef<void()> on_waiting) {
  const Scope scope(charge_, on_waiting);
  const Caller caller([this] { return context_.peer(); }, &region_);
  Engine& engine = dispatcher_.parts_.engine;
  if (route_->method->error_reply == nullptr) return route_->method->handle(engine, request_);
  grpc::ByteBuffer shared = request_;  // an error's reply may need the request
  return route_->method->handle(engine, shared);
}

void Dispatcher::RequestCall::Reply(const absl::StatusOr<grpc::ByteBuffer>& reply) {
  EndWork();
  Record(reply.status());
  Answer(reply);
}

void Dispatcher::RequestCall::Answer(const absl::StatusOr<grpc::ByteBuffer>& reply) {
  if (!reply.ok() && !is_stream_) return End(reply.status());
  const grpc::ByteBuffer message =
      reply.ok() ? *reply : route_->method->error_reply(request_, reply.status());
  route_->metrics.Sent(SizeOf(message));
  Send(message);
}

void Dispatcher::RequestCall::Send(const grpc::ByteBuffer& message) {
  request_.Clear();
  charge_.ShrinkTo(kCallBytes + SizeOf(message));
  charge_.set_buffered(false);
  state_ = is_stream_ ? State::kWriting : State::kFinishing;
  if (is_stream_) return stream_.Write(message, tag());
  stream_.WriteAndFinish(message, {}, grpc::Status::OK, tag());
}

void Dispatcher::RequestCall::Refuse(const absl::Status& status) {
  Record(status);
  End(Within(route_->name, status));
}

void Dispatcher::RequestCall::End(const absl::Status& status) {
  request_.Clear();
  charge_.ShrinkTo(0);
  state_ = State::kFinishing;
  Finish(status, queue().wait());
}

}  // namespace sparseops
