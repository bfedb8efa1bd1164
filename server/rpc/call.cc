// The life of a call: token, limits, its turn, the reply, metrics.
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <semaphore>

#include "kernels/core/call_scope.h"
#include "proto/convert.h"
#include "server/rpc/dispatcher.h"

namespace sparseops {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kMaxSmallBytes = 256 << 10;
constexpr int64_t kCallBytes = 16 << 10;   // what gRPC and we keep for any call
constexpr int64_t kStreamBytes = 2 << 20;  // a transfer's thread, and its usual block

// As it arrived, and decoded.
constexpr int64_t MemoryForRequest(int64_t bytes) { return kCallBytes + 2 * bytes; }

int64_t SizeOf(const grpc::ByteBuffer& buffer) { return static_cast<int64_t>(buffer.Length()); }

grpc::ByteBuffer EmptyMessage() {
  const grpc::Slice nothing;
  return {&nothing, 1};
}

absl::Status Stopping() { return absl::UnavailableError("the server is stopping"); }

// Keeps a counter one higher while it lives.
class Counted {
 public:
  explicit Counted(std::atomic<int64_t>& counter) : counter_(counter), place_(++counter) {}
  Counted(const Counted&) = delete;
  ~Counted() { --counter_; }

  int64_t place() const { return place_; }

 private:
  std::atomic<int64_t>& counter_;
  const int64_t place_;
};

// Lets the engine charge the call that it runs.
class Scope final : public CallScope {
 public:
  Scope(CallMemory::Charge& charge, absl::FunctionRef<void()> on_waiting)
      : charge_(charge), on_waiting_(on_waiting) {}

 private:
  absl::Status OnCharge(int64_t bytes) override {
    if (charge_.bytes() + bytes > MemoryForRequest(2 * kMaxSmallBytes)) charge_.set_bulk(true);
    return charge_.GrowTo(charge_.bytes() + bytes);
  }
  void OnWaiting() override { on_waiting_(); }
  int64_t HeldByOthers(const MemoryBudget& budget) const override {
    return charge_.BorrowedByOthers(budget);
  }

  CallMemory::Charge& charge_;
  absl::FunctionRef<void()> on_waiting_;
};

}  // namespace

// What all calls share. A call owns itself, and is its own tag in the completion queue.
class Dispatcher::Call : public Event {
 public:
  void Await() {
    grpc::ServerCompletionQueue* events = dispatcher_.events_.get();
    dispatcher_.RequestAsyncBidiStreaming(route_.index, &context_, &stream_, events, events, tag());
  }

 protected:
  Call(Dispatcher& dispatcher, Route& route) : dispatcher_(dispatcher), route_(route) {
    ++dispatcher_.calls_;
  }
  virtual ~Call() = default;

  Event* tag() { return this; }

  void Destroy() {
    Dispatcher& dispatcher = dispatcher_;
    delete this;
    dispatcher.ForgetCall();
  }

  // Health checks are answered whatever the load, and while the server drains.
  bool is_probe() const { return route_.access == Access::kAnyone; }

  std::string_view Metadata(const char* key) const {
    const auto& metadata = context_.client_metadata();
    const auto entry = metadata.find(key);
    if (entry == metadata.end()) return {};
    return {entry->second.data(), entry->second.size()};
  }

  // By the tokens now in force, so that a stream does not outlive its token.
  absl::Status CheckToken() const {
    const Credentials& credentials = dispatcher_.parts_.credentials;
    if (!credentials.options().has_tokens()) return absl::OkStatus();
    return credentials.tokens()->Check(Metadata("authorization"), route_.access);
  }

  absl::Status CheckWelcome() const {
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

  absl::Status OpenStream() {
    const int64_t limit = dispatcher_.options_.max_streams;
    if (open_stream_.emplace(route_.open_streams).place() <= limit) return absl::OkStatus();
    open_stream_.reset();
    return Momentary(absl::ResourceExhaustedError(
        Cat(limit, " such streams are open, which is the limit (--max-streams)")));
  }

  void BeginWork() { ++dispatcher_.working_; }
  void EndWork() {
    ++dispatcher_.progress_;
    --dispatcher_.working_;
  }

  void Record(const absl::Status& status) {
    route_.metrics.Count(status.code());
    if (!status.ok() && !dispatcher_.parts_.engine.Health().ok()) {
      dispatcher_.parts_.on_device_lost();
    }
  }

  // `wait` is how long the queue is.
  void Finish(const absl::Status& status, JobQueue::Duration wait = {}) {
    if (IsMomentary(status)) {
      const int64_t pushback = std::chrono::ceil<std::chrono::milliseconds>(wait / 2).count();
      context_.AddTrailingMetadata("grpc-retry-pushback-ms",
                                   Cat(std::clamp<int64_t>(pushback, 10, 1000)));
    }
    stream_.Finish(ToWire(status), tag());
  }

  Dispatcher& dispatcher_;
  Route& route_;
  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{&context_};
  CallMemory::Charge charge_{dispatcher_.memory_};
  std::optional<Counted> in_flight_;
  std::optional<Counted> open_stream_;
};

// A call of a Method: one request, or a stream of them. It holds no thread while it waits.
class Dispatcher::RequestCall final : public Call, private Job {
 public:
  RequestCall(Dispatcher& dispatcher, Route& route) : Call(dispatcher, route) {}

 private:
  enum class State : uint8_t { kAwaited, kReading, kWriting, kFinishing };

  bool is_stream() const { return route_.method->error_reply != nullptr; }

  void Happen(bool ok) override {
    switch (state_) {
      case State::kAwaited:
        if (!ok) return Destroy();
        dispatcher_.Replace(route_);
        return Accept();
      case State::kReading:
        if (ok) return Submit();
        if (is_stream()) return End(absl::OkStatus());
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

  void Accept() {
    if (is_probe() && !CheckToken().ok()) {  // a stranger's bytes are not taken in
      request_ = EmptyMessage();
      return Submit();
    }
    if (const absl::Status status = AdmitUnread(); !status.ok()) return Refuse(status);
    Read();
  }

  // A client may announce a large request, which is then refused before it has been sent.
  absl::Status AdmitUnread() {
    RETURN_IF_ERROR(CheckWelcome());
    if (is_stream()) {
      RETURN_IF_ERROR(OpenStream());
      charge_.set_bulk(true);
      return charge_.GrowTo(kCallBytes);
    }
    in_flight_.emplace(dispatcher_.in_flight_);
    const std::string_view announced = Metadata("sparseops-request-bytes");
    uint32_t bytes = 0;
    std::from_chars(announced.begin(), announced.end(), bytes);
    if (const int64_t limit = dispatcher_.options_.max_message_bytes; bytes > limit) {
      return absl::ResourceExhaustedError(Cat(
          "the request has ", bytes, " bytes, but the limit is ", limit, " (--max-message-size)"));
    }
    RETURN_IF_ERROR(Reserve(bytes));
    return bytes > 0 ? queue().CheckRoom(TimeLeft()) : absl::OkStatus();
  }

  absl::Status Reserve(int64_t request_bytes) {
    if (is_probe()) return absl::OkStatus();
    const bool small = request_bytes < kMaxSmallBytes;
    lane_ = route_.access >= Access::kWrite ? &dispatcher_.changes_
            : small                         ? nullptr
                                            : &dispatcher_.large_reads_;
    charge_.set_bulk(!small || route_.access == Access::kWrite);
    charge_.ShrinkTo(MemoryForRequest(request_bytes));
    return charge_.GrowTo(MemoryForRequest(request_bytes));
  }

  void Read() {
    state_ = State::kReading;
    stream_.Read(&request_, tag());
  }

  void Submit() {
    arrived_ = Clock::now();
    if (is_stream()) {
      if (const absl::Status status = CheckWelcome(); !status.ok()) return Refuse(status);
    }
    if (!in_flight_) in_flight_.emplace(dispatcher_.in_flight_);
    route_.metrics.Received(SizeOf(request_));
    BeginWork();
    if (is_probe()) return Run([] {});
    absl::Status status = Reserve(SizeOf(request_));
    if (status.ok()) {  // once it is submitted, `this` may be gone
      status = lane_ != nullptr ? lane_->Submit(*this, TimeLeft())
                                : dispatcher_.SubmitSmallRead(*this, TimeLeft());
    }
    if (!status.ok()) Reply(Within(route_.name, status));
  }

  void Run(absl::FunctionRef<void()> on_waiting) override {
    if (dispatcher_.drained_ && !is_probe()) return Reply(Stopping());
    if (TimeLeft().count() < 0) return Reply(absl::DeadlineExceededError("expired before it ran"));
    const Clock::time_point start = Clock::now();
    std::optional<Clock::time_point> waits_since;
    const absl::StatusOr<grpc::ByteBuffer> reply = Handle([&] {
      waits_since = waits_since.value_or(Clock::now());
      on_waiting();
    });
    const Clock::time_point end = Clock::now();
    if (!is_probe()) queue().Record(waits_since.value_or(end) - start);
    route_.metrics.Ran(start - arrived_, end - start);
    Reply(reply);
  }

  absl::StatusOr<grpc::ByteBuffer> Handle(absl::FunctionRef<void()> on_waiting) {
    const Scope scope(charge_, on_waiting);
    Engine& engine = dispatcher_.parts_.engine;
    if (!is_stream()) return route_.method->handle(engine, request_);
    grpc::ByteBuffer shared = request_;  // an error's reply may need the request
    return route_.method->handle(engine, shared);
  }

  void Reply(const absl::StatusOr<grpc::ByteBuffer>& reply) {
    EndWork();
    Record(reply.status());
    if (reply.ok()) return Send(*reply);
    if (is_stream()) return Send(route_.method->error_reply(request_, reply.status()));
    End(reply.status());
  }

  void Send(const grpc::ByteBuffer& reply) {
    request_.Clear();
    charge_.ShrinkTo(kCallBytes + SizeOf(reply));
    charge_.set_buffered(false);
    route_.metrics.Sent(SizeOf(reply));
    state_ = is_stream() ? State::kWriting : State::kFinishing;
    if (is_stream()) return stream_.Write(reply, tag());
    stream_.WriteAndFinish(reply, {}, grpc::Status::OK, tag());
  }

  // Ends the call without looking at a request.
  void Refuse(const absl::Status& status) {
    Record(status);
    End(Within(route_.name, status));
  }

  void End(const absl::Status& status) {
    request_.Clear();
    charge_.ShrinkTo(0);
    state_ = State::kFinishing;
    Finish(status, queue().wait());
  }

  JobQueue& queue() { return lane_ != nullptr ? lane_->queue() : dispatcher_.small_reads_; }
  JobQueue::Duration TimeLeft() const {
    return context_.deadline() - std::chrono::system_clock::now();
  }

  State state_ = State::kAwaited;
  grpc::ByteBuffer request_;
  Lane* lane_ = nullptr;  // none for a small read
  Clock::time_point arrived_;
};

// A call of a StreamMethod, which runs on a thread of its own.
class Dispatcher::StreamCall final : public Call, private ByteStream {
 public:
  StreamCall(Dispatcher& dispatcher, Route& route) : Call(dispatcher, route) {
    context_.AsyncNotifyWhenDone(static_cast<Event*>(&done_));
  }

 private:
  struct Done final : Event {
    explicit Done(StreamCall& call) : call(call) {}
    void Happen(bool /*ok*/) override {
      call.over_ = true;
      call.Release();
    }
    StreamCall& call;
  };

  struct Operation final : Event {
    void Happen(bool ok) override {
      succeeded = ok;
      ended.release();
    }
    bool succeeded = false;
    std::binary_semaphore ended{0};
  };

  void Happen(bool ok) override {
    if (std::exchange(accepted_, true)) return Release();
    if (!ok) return Destroy();  // gRPC reports no end of a call that never began
    dispatcher_.Await(route_);
    if (const absl::Status status = Start(); !status.ok()) End(status);
    Release();
  }

  absl::Status Start() {
    RETURN_IF_ERROR(CheckWelcome());
    RETURN_IF_ERROR(OpenStream());
    charge_.set_bulk(true);
    RETURN_IF_ERROR(charge_.GrowTo(is_probe() ? 0 : kStreamBytes));
    try {
      thread_ = std::jthread([this] { End(Run()); });
    } catch (const std::system_error& error) {
      return Momentary(absl::ResourceExhaustedError(
          Cat("the system refused a thread: ", error.what(), " (see --max-streams)")));
    }
    return absl::OkStatus();
  }

  absl::Status Run() {
    const auto ignore = [] {};
    const Scope scope(charge_, ignore);
    const Clock::time_point start = Clock::now();
    if (!is_probe()) in_flight_.emplace(dispatcher_.in_flight_);
    BeginWork();
    const absl::Status status = route_.stream_method->handle(dispatcher_.parts_.engine, *this);
    EndWork();
    route_.metrics.Ran({}, Clock::now() - start);
    return refusal_.ok() ? status : refusal_;
  }

  bool Read(grpc::ByteBuffer& message) override {
    if (is_probe() && !CheckToken().ok()) {  // a stranger's bytes are not taken in
      message = EmptyMessage();
      return true;
    }
    stream_.Read(&message, static_cast<Event*>(&operation_));
    if (!Wait()) return false;
    route_.metrics.Received(SizeOf(message));
    return Admit(message);
  }

  bool Write(const grpc::ByteBuffer& message) override {
    if (!Admit(message)) return false;
    route_.metrics.Sent(SizeOf(message));
    stream_.Write(message, static_cast<Event*>(&operation_));
    return Wait();
  }

  bool IsOver() const override { return over_; }
  void Commit() override { committed_ = true; }

  // A message takes the place of the one before.
  bool Admit(const grpc::ByteBuffer& message) {
    if (is_probe() || committed_) return true;
    const int64_t bytes = std::max(kStreamBytes, MemoryForRequest(SizeOf(message)));
    charge_.ShrinkTo(bytes);
    if (dispatcher_.drained_) refusal_.Update(Stopping());
    refusal_.Update(CheckToken());
    refusal_.Update(charge_.GrowTo(bytes));
    return refusal_.ok();
  }

  bool Wait() {
    EndWork();
    operation_.ended.acquire();
    BeginWork();
    return operation_.succeeded;
  }

  void End(const absl::Status& status) {
    Record(status);
    charge_.ShrinkTo(0);
    open_stream_.reset();
    Finish(Within(route_.name, status));
  }

  void Release() {
    if (--owners_ == 0) Destroy();
  }

  bool accepted_ = false;
  bool committed_ = false;
  std::atomic<int> owners_ = 3;  // the events of its start, of Finish, and `done_`
  std::atomic<bool> over_ = false;
  Done done_{*this};
  Operation operation_;
  absl::Status refusal_;  // why a Read or Write gave false, if we caused it
  std::jthread thread_;
};

void Dispatcher::Await(Route& route) {
  if (route.method != nullptr) return (new RequestCall(*this, route))->Await();
  (new StreamCall(*this, route))->Await();
}

}  // namespace sparseops
