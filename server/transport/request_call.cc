#include "server/transport/request_call.h"

#include <charconv>

#include "common/wire/envelope.h"
#include "kernels/base/work_scope.h"
#include "server/transport/compression.h"

namespace sparseops {

// One run of a request. It decides what the request does when it has to wait for a lock.
class RequestCall::Scope final : public WorkScope {
 public:
  Scope(RequestCall& call, absl::FunctionRef<void()> end_turn)
      : WorkScope(/*brief=*/call.lane_ == nullptr), call_(call), end_turn_(end_turn) {}
  ~Scope() { LeaveLine(); }

  using WorkScope::has_effects;
  // The lock in whose line the request should be parked, if that is why it restarts.
  const void* parks_at() const { return parks_at_; }

  absl::Status CheckWanted(Clock::time_point now) const override {
    const bool stops = call_.resources_.activity.Interrupts(open_ended()) && !call_.is_probe();
    return stops ? Stopping() : call_.CheckClientWaits(now);
  }

 private:
  // Most waits are short, so a request keeps its turn until it, or one ahead of it, is stuck. Then
  // it waits without a turn if it is first in line, and is parked otherwise.
  absl::Status OnWait(const void* lock, bool stuck) override {
    const bool was_first = call_.line_ == lock;
    if (!stuck && (was_first || !call_.lane_->IsStuck(lock))) return absl::OkStatus();
    if (!was_first) LeaveLine();
    if (call_.lane_->MarkStuck(lock, was_first)) {
      call_.line_ = lock;
    } else if (call_.restartable_ && !has_effects()) {
      parks_at_ = lock;
      return WorkScope::Restart();
    }
    end_turn_();
    return absl::OkStatus();
  }

  void OnAcquired(const void* lock) override {
    if (call_.line_ == lock) LeaveLine();
  }

  void OnBeginWaiting() override { end_turn_(); }

  void Schedule(std::function<void()> task) override {
    call_.resources_.large_reads.Schedule(std::move(task));
  }

  void LeaveLine() {
    if (call_.line_ != nullptr) call_.lane_->LeaveLine(std::exchange(call_.line_, nullptr));
  }

  RequestCall& call_;
  const absl::FunctionRef<void()> end_turn_;
  const void* parks_at_ = nullptr;
};

Call* NewRequestCall(CallResources& resources, Route& route) {
  return new RequestCall(resources, route, /*is_stream=*/route.method->error_reply != nullptr);
}

void RequestCall::OnComplete(bool ok) {
  switch (state_) {
    case State::kAwaiting:
      if (!ok) return Destroy();
      Begin();
      Pollers::Defer(route_->await_call);
      return Accept();
    case State::kReading:
      entry_->EndWaiting();
      if (ok) return Receive();
      resources_.memory.Trim();  // gRPC may have dropped most of a large request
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

void RequestCall::Accept() {
  call_deadline_ = context_.deadline;
  if (is_probe() && !CheckToken().ok()) {  // nothing is read from a client without a token
    request_.encoded = EmptyMessage();
    return Submit();
  }
  absl::Status status = CheckMayRun();
  if (status.ok()) status = ReceiveAttemptInMetadata();
  if (status.ok()) status = Open();
  return status.ok() ? Read() : Refuse(status);
}

// A client may announce the size of its request, so that it can be refused before it is sent.
absl::Status RequestCall::Open() {
  if (is_stream_) {
    RETURN_IF_ERROR(OpenStream());
    charge_.set_bulk(true);
    return charge_.GrowTo(kCallBytes);
  }
  in_flight_.emplace(resources_.activity.in_flight());
  const std::string_view announced = Metadata("sparseops-request-bytes");
  uint32_t bytes = 0;
  std::from_chars(announced.begin(), announced.end(), bytes);
  RETURN_IF_ERROR(CheckSize(bytes));
  RETURN_IF_ERROR(Reserve(bytes));
  return bytes > 0 ? queue().CheckCapacity(TimeLeft()) : absl::OkStatus();
}

absl::Status RequestCall::CheckSize(int64_t request_bytes) const {
  const int64_t limit = resources_.options.max_message_bytes;
  if (request_bytes <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(Cat("the request has ", request_bytes,
                                          " bytes, but the limit is ", limit,
                                          " (--max-message-size)"));
}

absl::Status RequestCall::Reserve(int64_t request_bytes) {
  if (is_probe()) return absl::OkStatus();
  const bool small = request_bytes < kMaxSmallBytes && !IsCompressed(request_.encoded);
  lane_ = route_->access >= Access::kWrite ? &resources_.changes
          : small                          ? nullptr
                                           : &resources_.large_reads;
  charge_.set_bulk(!small || route_->access == Access::kWrite);
  charge_.ShrinkTo(MemoryForRequest(request_bytes));
  return charge_.GrowTo(MemoryForRequest(request_bytes));
}

void RequestCall::Read() {
  state_ = State::kReading;
  entry_->BeginWaiting(call_deadline_);
  stream_.Read(&request_.encoded, tag());
}

void RequestCall::Receive() {
  DecompressIfSmall(request_);
  const absl::Status status = is_stream_ ? CheckMayRun() : absl::OkStatus();
  return status.ok() ? Submit() : Refuse(status);
}

void RequestCall::Submit() {
  arrived_ = Clock::now();
  if (!in_flight_) in_flight_.emplace(resources_.activity.in_flight());
  route_->metrics.received->Increment(request_.size());
  resources_.activity.BeginWork();
  if (is_probe()) {
    if (request_.size() < kMaxSmallBytes) return Run([] {});
    return Complete(Invalid(route_->name, ": the request has ", request_.size(),
                            " bytes; the limit is ", kMaxSmallBytes - 1));
  }
  // A larger request is not kept for another run, so that the handler can free it early.
  constexpr int64_t kMaxKeptBytes = 4 << 20;
  restartable_ = request_.size() <= kMaxKeptBytes;
  absl::Status status = Reserve(request_.size());
  if (status.ok() && route_->access == Access::kWrite) status = CheckCapacityToSend(0);
  if (status.ok()) {  // once it is submitted, `this` may be gone
    // A request in an inference stream may write to shared memory, and its cancellation may be the
    // very next event. Queueing it lets the poller handle the events that are ready first.
    const bool queues =
        route_->method->error_reply != nullptr && resources_.options.allow_shared_memory;
    status = lane_ != nullptr ? Pollers::SubmitTo(*lane_, *this, TimeLeft())
             : queues         ? queue().Push(*this, TimeLeft())
                              : resources_.pollers.SubmitSmallRead(*this, TimeLeft());
  }
  if (!status.ok()) Complete(Within(route_->name, status));
}

void RequestCall::Run(absl::FunctionRef<void()> end_turn) {
  const Clock::time_point start = Clock::now();
  std::optional<Scope> scope(std::in_place, *this, end_turn);
  absl::Status status = Within(route_->name, scope->CheckWanted(start));
  const bool runs = status.ok();
  // An error replaces the reply, which is thus freed before its memory is given back.
  absl::StatusOr<Message> reply = runs ? Handle() : status;
  const bool restarts = WorkScope::WillRestart();
  const void* const lock = scope->parks_at();
  // An interrupted run's result is incomplete, even if its handler did not notice.
  if (reply.ok() && !scope->has_effects() && !WorkScope::status().ok()) reply = WorkScope::status();
  scope.reset();

  const Clock::time_point end = Clock::now();
  if (runs && lane_ == nullptr && !is_probe()) queue().ObserveJobTime(end - start);
  if (restarts) {
    status = Restart(lock);  // once that succeeds, `this` may be gone
    if (!status.ok()) Complete(Within(route_->name, status));
    return;
  }
  if (runs) route_->metrics.ObserveTimes(start - arrived_, end - start);
  // A read can still be refused, and only now is the size of its reply known.
  if (reply.ok() && route_->access == Access::kRead) {
    status = CheckCapacityToSend(reply->size());
    if (!status.ok()) reply = Within(route_->name, status);
  }
  Complete(std::move(reply));
}

absl::StatusOr<Message> RequestCall::Handle() {
  RETURN_IF_ERROR(Within(route_->name, DecompressWithinLimits(request_)));
  Message reply;
  RETURN_IF_ERROR(RunMetered([&]() -> absl::Status {
    // The handler may clear its request, but another run or an error's reply may need it.
    const bool keeps = restartable_ || route_->method->error_reply != nullptr;
    Message copy = keeps ? request_ : Message();
    ASSIGN_OR_RETURN(reply, route_->method->handle(context_, keeps ? copy : request_));
    // Encoding allocates, so it is done under the meter. The copy into a region waits until the
    // reply is final, since it overwrites the request.
    if (!BelongsInRegion(context_.region, reply)) reply.EncodeTensors();
    return absl::OkStatus();
  }));
  return reply;
}

absl::Status RequestCall::Restart(const void* lock) {
  charge_.ShrinkTo(MemoryForRequest(request_.size()));
  if (lock == nullptr) {
    lane_ = &resources_.large_reads;
    return Pollers::SubmitTo(*lane_, *this, TimeLeft());
  }
  // A call is parked only once. Otherwise one that needs two busy tables could go from line to line
  // for ever.
  restartable_ = false;
  line_ = lock;
  absl::Status status = lane_->Park(lock, *this);
  if (!status.ok()) line_ = nullptr;
  return status;
}

// A connection's unread replies may take half of the memory that others leave, and more if they are
// small. So some memory is always left, however many clients stop reading.
absl::Status RequestCall::CheckCapacityToSend(int64_t bytes) const {
  constexpr int64_t kAlwaysAllowed = 1 << 20;
  const int64_t unsent = entry_->unsent_bytes();
  if (unsent < kAlwaysAllowed) return absl::OkStatus();
  const MemoryShares& shares = resources_.memory.shares();
  const CallMemory::Usage used = resources_.memory.usage();
  const int64_t free = shares.calls + shares.tables - used.calls - used.tables;
  if (unsent + bytes <= (bytes < kMaxSmallBytes ? 3 : 1) * free) return absl::OkStatus();
  return Retryable(absl::ResourceExhaustedError(
      Cat("this connection has ", unsent, " bytes of replies that it has not read, and only ", free,
          " are free (--memory-limit)")));
}

void RequestCall::Complete(absl::StatusOr<Message> reply) {
  resources_.activity.EndWork();
  CountOutcome(reply.status());
  Answer(std::move(reply));
}

void RequestCall::Answer(absl::StatusOr<Message> reply) {
  if (!reply.ok()) {
    if (!is_stream_) return End(reply.status());
    const absl::Status status = reply.status();
    reply.emplace().encoded = route_->method->error_reply(request_, status);
  }
  route_->metrics.sent->Increment(reply->size());
  Send(reply->encoded);
}

void RequestCall::Send(const grpc::ByteBuffer& message) {
  const auto bytes = static_cast<int64_t>(message.Length());
  request_ = {};
  charge_.ShrinkTo(kCallBytes + bytes);
  charge_.set_buffered(false);
  state_ = is_stream_ ? State::kWriting : State::kFinishing;
  entry_->BeginWaiting(std::max(context_.deadline, Clock::now()), bytes);
  if (is_stream_) return stream_.Write(message, tag());
  AddTimeToTrailers();
  stream_.WriteAndFinish(message, {}, grpc::Status::OK, tag());
}

void RequestCall::Refuse(const absl::Status& status) {
  CountOutcome(status);
  End(Within(route_->name, status));
}

void RequestCall::End(const absl::Status& status) {
  request_ = {};
  charge_.ShrinkTo(0);
  entry_->EndWaiting();
  state_ = State::kFinishing;
  Finish(status, queue().wait());
}

}  // namespace sparseops
