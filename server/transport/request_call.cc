#include "server/transport/request_call.h"

#include <charconv>

#include "server/transport/caller.h"

namespace sparseops {

// One run of a request.
class Dispatcher::RequestCall::Work final : public WorkScope {
 public:
  Work(RequestCall& call, absl::FunctionRef<void()> on_waiting)
      : WorkScope(/*brief=*/call.lane_ == nullptr), call_(call), on_waiting_(on_waiting) {}
  ~Work() { LeaveLine(); }

  using WorkScope::has_effects;
  const void* parks_at() const { return parks_at_; }

  absl::Status CheckWanted(Clock::time_point now) const override {
    const Dispatcher& dispatcher = call_.dispatcher_;
    const bool stops = dispatcher.drained_ || (open_ended() && dispatcher.ends_programs_);
    return stops && !call_.is_probe() ? Stopping() : call_.CheckAwaited(now);
  }

 private:
  // Most waits are short, so a call keeps its turn until it, or one ahead of it, is stuck.
  absl::Status OnWait(const void* lock, bool stuck) override {
    Lane& lane = *call_.lane_;
    const bool was_first = call_.line_ == lock;
    if (!stuck && (was_first || !lane.IsStuck(lock))) return absl::OkStatus();
    if (!was_first) LeaveLine();
    if (lane.MarkStuck(lock, was_first)) {
      call_.line_ = lock;
    } else if (call_.restartable_ && !has_effects()) {
      parks_at_ = lock;
      return WorkScope::Restart();
    }
    on_waiting_();
    return absl::OkStatus();
  }

  void OnAcquired(const void* lock) override {
    if (call_.line_ == lock) LeaveLine();
  }

  void Schedule(std::function<void()> task) override {
    call_.dispatcher_.large_reads_.Schedule(std::move(task));
  }

  void LeaveLine() {
    if (call_.line_ != nullptr) call_.lane_->LeaveLine(std::exchange(call_.line_, nullptr));
  }

  RequestCall& call_;
  const absl::FunctionRef<void()> on_waiting_;
  const void* parks_at_ = nullptr;
};

void Dispatcher::AwaitRequest(Route& route) {
  (new RequestCall(*this, route, route.method->error_reply != nullptr))->Await();
}

void Dispatcher::RequestCall::Happen(bool ok) {
  switch (state_) {
    case State::kAwaited:
      if (!ok) return Destroy();
      Begin();
      dispatcher_.Replace(*route_);
      return Accept();
    case State::kReading:
      entry_->EndWaiting();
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
      return Release();
  }
}

void Dispatcher::RequestCall::Accept() {
  stream_deadline_ = deadline_;
  if (is_probe() && !CheckToken().ok()) {  // a stranger's bytes are not taken in
    request_ = EmptyMessage();
    return Submit();
  }
  absl::Status status = CheckWelcome();
  if (status.ok()) status = ReceiveAttemptInMetadata();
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
  const bool small = request_bytes < kMaxSmallBytes && !IsCompressed(request_);
  lane_ = route_->access >= Access::kWrite ? &dispatcher_.changes_
          : small                          ? nullptr
                                           : &dispatcher_.large_reads_;
  charge_.set_bulk(!small || route_->access == Access::kWrite);
  charge_.ShrinkTo(MemoryForRequest(request_bytes));
  return charge_.GrowTo(MemoryForRequest(request_bytes));
}

void Dispatcher::RequestCall::Read() {
  state_ = State::kReading;
  entry_->BeginWaiting(stream_deadline_);
  stream_.Read(&request_, tag());
}

void Dispatcher::RequestCall::Receive() {
  ExpandIfSmall(request_);
  const absl::Status status = is_stream_ ? CheckWelcome() : absl::OkStatus();
  return status.ok() ? Submit() : Refuse(status);
}

void Dispatcher::RequestCall::Submit() {
  arrived_ = Clock::now();
  if (!in_flight_) in_flight_.emplace(dispatcher_.in_flight_);
  route_->metrics.Received(SizeOf(request_));
  BeginWork();
  if (is_probe()) {
    if (SizeOf(request_) < kMaxSmallBytes) return Run([] {});
    return Reply(Invalid(route_->name, ": the request has ", SizeOf(request_),
                         " bytes; the limit is ", kMaxSmallBytes - 1));
  }
  // The handler frees a larger request as soon as it has decoded it.
  constexpr int64_t kMaxKeptBytes = 4 << 20;
  restartable_ = SizeOf(request_) <= kMaxKeptBytes;
  absl::Status status = Reserve(SizeOf(request_));
  if (status.ok() && route_->access == Access::kWrite) status = CheckRoomToSend(0);
  if (status.ok()) {  // once it is submitted, `this` may be gone
    // An inference stream's request may write to shared memory, and its cancellation may be the
    // very next event. Through the queue it runs once the events that are there have been handled.
    const bool queues =
        route_->method->error_reply != nullptr && dispatcher_.options_.allow_shared_memory;
    status = lane_ != nullptr ? SubmitTo(*lane_, *this, TimeLeft())
             : queues         ? queue().Push(*this, TimeLeft())
                              : dispatcher_.SubmitSmallRead(*this, TimeLeft());
  }
  if (!status.ok()) Reply(Within(route_->name, status));
}

void Dispatcher::RequestCall::Run(absl::FunctionRef<void()> on_waiting) {
  const Clock::time_point start = Clock::now();
  std::optional<Work> work(std::in_place, *this, on_waiting);
  absl::Status status = Within(route_->name, work->CheckWanted(start));
  const bool runs = status.ok();
  absl::StatusOr<grpc::ByteBuffer> reply =
      runs ? Refusable([&] { return Handle(on_waiting); }) : status;
  const bool restarts = WorkScope::WillRestart();
  const void* const lock = work->parks_at();
  // What an interrupted call has computed has holes, even if its handler did not notice.
  if (reply.ok() && !work->has_effects() && !WorkScope::status().ok()) reply = WorkScope::status();
  work.reset();

  const Clock::time_point end = Clock::now();
  if (runs && lane_ == nullptr && !is_probe()) queue().Record(end - start);
  if (restarts) {
    status = Restart(lock);  // once that succeeds, `this` may be gone
    if (!status.ok()) Reply(Within(route_->name, status));
    return;
  }
  if (runs) route_->metrics.Ran(start - arrived_, end - start);
  // A read can still be refused, and only now is its size known.
  if (reply.ok() && route_->access == Access::kRead) {
    status = CheckRoomToSend(SizeOf(*reply));
    if (!status.ok()) reply = Within(route_->name, status);
  }
  Reply(reply);
}

absl::Status Dispatcher::RequestCall::Restart(const void* lock) {
  charge_.ShrinkTo(MemoryForRequest(SizeOf(request_)));
  if (lock == nullptr) {
    lane_ = &dispatcher_.large_reads_;
    return SubmitTo(*lane_, *this, TimeLeft());
  }
  // It is parked only once, or a call for two busy tables could go from line to line for ever.
  restartable_ = false;
  line_ = lock;
  absl::Status status = lane_->Park(lock, *this);
  if (!status.ok()) line_ = nullptr;
  return status;
}

// A connection may hold half of the memory that others leave, and more for small replies. So
// however many clients stop reading, some is left.
absl::Status Dispatcher::RequestCall::CheckRoomToSend(int64_t bytes) const {
  constexpr int64_t kAlwaysAllowed = 1 << 20;
  const int64_t unsent = entry_->unsent_bytes();
  if (unsent < kAlwaysAllowed) return absl::OkStatus();
  const MemoryShares& shares = dispatcher_.memory_.shares();
  const CallMemory::Usage used = dispatcher_.memory_.usage();
  const int64_t free = shares.calls + shares.tables - used.calls - used.tables;
  if (unsent + bytes <= (bytes < kMaxSmallBytes ? 3 : 1) * free) return absl::OkStatus();
  return Retryable(absl::ResourceExhaustedError(
      Cat("this connection has ", unsent, " bytes of replies that it has not read, and only ", free,
          " are free (--memory-limit)")));
}

absl::StatusOr<grpc::ByteBuffer> Dispatcher::RequestCall::Handle(
    absl::FunctionRef<void()> on_waiting) {
  RETURN_IF_ERROR(Within(route_->name, ExpandWithinLimits(request_)));
  const Scope scope(charge_, on_waiting);
  const Caller caller([this] { return context_.peer(); }, &region_);
  Engine& engine = dispatcher_.parts_.engine;
  if (!restartable_ && route_->method->error_reply == nullptr) {
    return route_->method->handle(engine, request_);
  }
  grpc::ByteBuffer shared = request_;  // another run, or an error's reply, may need the request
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
  entry_->BeginWaiting(std::max(deadline_, Clock::now()), SizeOf(message));
  if (is_stream_) return stream_.Write(message, tag());
  AddTimeToTrailers();
  stream_.WriteAndFinish(message, {}, grpc::Status::OK, tag());
}

void Dispatcher::RequestCall::Refuse(const absl::Status& status) {
  Record(status);
  End(Within(route_->name, status));
}

void Dispatcher::RequestCall::End(const absl::Status& status) {
  request_.Clear();
  charge_.ShrinkTo(0);
  entry_->EndWaiting();
  state_ = State::kFinishing;
  Finish(status, queue().wait());
}

}  // namespace sparseops
