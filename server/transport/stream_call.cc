#include <algorithm>
#include <semaphore>

#include "server/transport/call.h"

namespace sparseops {

// A call of a StreamMethod, which runs on a thread of its own.
class Dispatcher::StreamCall final : public Call, private ByteStream {
 public:
  StreamCall(Dispatcher& dispatcher, Route& route) : Call(dispatcher, route) {}

 private:
  static constexpr int64_t kStreamBytes = 2 << 20;  // a transfer's thread, and its usual block

  class Work final : public WorkScope {
   public:
    explicit Work(const StreamCall& call) : WorkScope(/*brief=*/false), call_(call) {}

   private:
    absl::Status CheckWanted(Clock::time_point now) const override {
      return call_.CheckAwaited(now);
    }

    const StreamCall& call_;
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
    Begin();
    Hold();  // its thread may finish before this returns
    dispatcher_.Await(*route_);
    if (const absl::Status status = Start(); !status.ok()) End(status);
    Release();
  }

  absl::Status Start() {
    RETURN_IF_ERROR(CheckWelcome());
    RETURN_IF_ERROR(ReceiveAttemptInMetadata());
    RETURN_IF_ERROR(OpenStream());
    charge_.set_bulk(true);
    RETURN_IF_ERROR(charge_.GrowTo(is_probe() ? 0 : kStreamBytes));
    try {
      thread_ = std::jthread([this] { End(Run()); });
    } catch (const std::system_error& error) {
      return Retryable(absl::ResourceExhaustedError(
          Cat("the system refused a thread: ", error.what(), " (see --max-streams)")));
    }
    return absl::OkStatus();
  }

  absl::Status Run() {
    const auto ignore = [] {};
    const Scope scope(charge_, ignore);
    Work work(*this);
    const Clock::time_point start = Clock::now();
    if (!is_probe()) in_flight_.emplace(dispatcher_.in_flight_);
    BeginWork();
    const absl::Status status =
        Refusable([&] { return route_->stream_method->handle(dispatcher_.parts_.engine, *this); });
    EndWork();
    route_->metrics.Ran({}, Clock::now() - start);
    return refusal_.ok() ? status : refusal_;
  }

  bool Read(grpc::ByteBuffer& message) override {
    const MemoryMeter::Unmetered in_grpc;
    if (is_probe() && !CheckToken().ok()) {  // a stranger's bytes are not taken in
      message = EmptyMessage();
      return true;
    }
    stream_.Read(&message, static_cast<Event*>(&operation_));
    if (!Wait()) return false;
    refusal_.Update(ExpandWithinLimits(message));
    if (!refusal_.ok()) return false;
    route_->metrics.Received(SizeOf(message));
    return Admit(message);
  }

  bool Write(const grpc::ByteBuffer& message) override {
    MemoryMeter::Count(-SizeOf(message));  // gRPC may be the one to free it
    const MemoryMeter::Unmetered in_grpc;
    if (!Admit(message)) return false;
    route_->metrics.Sent(SizeOf(message));
    stream_.Write(message, static_cast<Event*>(&operation_));
    return Wait();
  }

  bool IsOver() const override { return is_over(); }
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
    entry_->BeginWaiting(deadline_);
    operation_.ended.acquire();
    entry_->EndWaiting();
    BeginWork();
    return operation_.succeeded;
  }

  void End(const absl::Status& status) {
    Record(status);
    charge_.ShrinkTo(0);
    open_stream_.reset();
    Finish(Within(route_->name, status));
  }

  bool accepted_ = false;
  bool committed_ = false;
  Operation operation_;
  absl::Status refusal_;  // why a Read or Write gave false, if we caused it
  std::jthread thread_;
};

void Dispatcher::AwaitStream(Route& route) { (new StreamCall(*this, route))->Await(); }

}  // namespace sparseops
