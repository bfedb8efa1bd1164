#include <algorithm>
#include <semaphore>

#include "kernels/base/work_scope.h"
#include "server/transport/call.h"

namespace sparseops {
namespace {

// A call of a StreamMethod. Its handler runs on a thread of its own, which blocks in Read and Write
// until a poller completes the operation.
class StreamCall final : public Call, private MessageStream {
 public:
  StreamCall(CallResources& resources, Route& route) : Call(resources, route) {}

 private:
  // The memory for a transfer's thread, and for a block of the usual size.
  static constexpr int64_t kStreamBytes = 2 << 20;

  class Scope final : public WorkScope {
   public:
    explicit Scope(const StreamCall& call) : WorkScope(/*brief=*/false), call_(call) {}

   private:
    absl::Status CheckWanted(Clock::time_point now) const override {
      return call_.CheckClientWaits(now);
    }

    const StreamCall& call_;
  };

  // The read or write that the call's thread waits for.
  struct Operation final : Event {
    void OnComplete(bool ok) override {
      succeeded = ok;
      ended.release();
    }
    bool succeeded = false;
    std::binary_semaphore ended{0};
  };

  // This runs twice: when the client has come, and when the status has been sent.
  void OnComplete(bool ok) override {
    if (std::exchange(begun_, true)) return Release();
    if (!ok) return Destroy();
    Begin();
    Hold();  // its thread may finish before this returns
    route_->await_call();
    if (const absl::Status status = Start(); !status.ok()) End(status);
    Release();
  }

  absl::Status Start() {
    RETURN_IF_ERROR(CheckMayRun());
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
    const Scope scope(*this);
    const Clock::time_point start = Clock::now();
    if (!is_probe()) in_flight_.emplace(resources_.activity.in_flight());
    resources_.activity.BeginWork();
    const absl::Status status =
        RunMetered([&] { return route_->stream_method->handle(context_, *this); });
    resources_.activity.EndWork();
    route_->metrics.ObserveTimes({}, Clock::now() - start);
    return refusal_.ok() ? status : refusal_;
  }

  bool Read(Message& message) override {
    const MemoryMeter::Unmetered in_grpc;
    if (is_probe() && !CheckToken().ok()) {  // nothing is read from a client without a token
      message.encoded = EmptyMessage();
      return true;
    }
    stream_.Read(&message.encoded, static_cast<Event*>(&operation_));
    if (!Wait()) return false;
    refusal_.Update(DecompressWithinLimits(message));
    if (!refusal_.ok()) return false;
    route_->metrics.received->Increment(message.size());
    return Accept(message);
  }

  bool Write(Message message) override {
    message.EncodeTensors();
    // gRPC may free the message on another thread, where the meter would not see it.
    MemoryMeter::Count(-message.size());
    const MemoryMeter::Unmetered in_grpc;
    if (!Accept(message)) return false;
    route_->metrics.sent->Increment(message.size());
    stream_.Write(message.encoded, static_cast<Event*>(&operation_));
    return Wait();
  }

  bool IsOver() const override { return is_over(); }
  void Commit() override { committed_ = true; }

  // Whether the call may go on with `message`, whose charge replaces that of the one before.
  bool Accept(const Message& message) {
    if (is_probe() || committed_) return true;
    const int64_t bytes = std::max(kStreamBytes, MemoryForRequest(message.size()));
    charge_.ShrinkTo(bytes);
    if (resources_.activity.Interrupts(/*open_ended=*/false)) refusal_.Update(Stopping());
    refusal_.Update(CheckToken());
    refusal_.Update(charge_.GrowTo(bytes));
    return refusal_.ok();
  }

  bool Wait() {
    resources_.activity.EndWork();
    entry_->BeginWaiting(context_.deadline);
    operation_.ended.acquire();
    entry_->EndWaiting();
    resources_.activity.BeginWork();
    return operation_.succeeded;
  }

  void End(const absl::Status& status) {
    CountOutcome(status);
    charge_.ShrinkTo(0);
    open_stream_.reset();
    Finish(Within(route_->name, status));
  }

  bool begun_ = false;
  bool committed_ = false;
  Operation operation_;
  absl::Status refusal_;  // why a Read or Write returned false, if the server was the cause
  std::jthread thread_;
};

}  // namespace

Call* NewStreamCall(CallResources& resources, Route& route) {
  return new StreamCall(resources, route);
}

}  // namespace sparseops
