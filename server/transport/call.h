#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>

#include <optional>

#include "server/transport/call_resources.h"

namespace sparseops {

// One gRPC call. This base class has what every kind shares: the checks of tokens and limits,
// deadlines, metrics and the final status.
//
// A call is made before its client comes, owns itself, and is its own tag in the completion queue.
// It moves between threads, but only one works on it at a time. So once a thread has started a gRPC
// operation for a call, or has queued it, the call may already be gone.
class Call : public Event {
 public:
  using Stream = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

  // What gRPC needs to give the call a client.
  grpc::ServerContext& grpc_context() { return grpc_context_; }
  Stream& stream() { return stream_; }
  Event* tag() { return this; }

 protected:
  using Clock = std::chrono::steady_clock;

  // A read whose request is below this size starts on a poller.
  static constexpr int64_t kMaxSmallBytes = 256 << 10;
  static constexpr int64_t kCallBytes = CallMemory::kCallBytes;

  // A request is in memory twice: as it arrived, and decoded.
  static constexpr int64_t MemoryForRequest(int64_t bytes) { return kCallBytes + 2 * bytes; }
  static grpc::ByteBuffer EmptyMessage();
  static absl::Status Stopping() { return absl::UnavailableError("the server is stopping"); }
  // How long a client should pause before it retries, if `status` is retryable. `wait` is how long
  // a call now waits in the queue.
  static std::optional<uint32_t> PushbackMs(const absl::Status& status, JobQueue::Duration wait);

  Call(CallResources& resources, Route& route);
  virtual ~Call() = default;

  // Call this first, once gRPC has given the call a client.
  void Begin();
  // Deletes a call that never got a client. gRPC reports no end for such a call.
  void Destroy();
  // A call that has begun is deleted after its last Release. It starts with two holds: one until
  // its status has been sent, and one until gRPC reports its end.
  void Hold() { ++holds_; }
  void Release();

  // Health checks are answered even under overload, and while the server stops.
  bool is_probe() const { return route_->access == Access::kAnyone; }

  // The value of the client's metadata with this key, or an empty one.
  std::string_view Metadata(const char* key) const;
  // It uses the tokens that are now in force, so that a stream does not outlive its token.
  absl::Status CheckToken() const;
  // Checks the token, that the client expects this shard, and that the server is not stopping.
  absl::Status CheckMayRun() const;
  // Decompresses a message if that is quick enough for a poller. Otherwise it is left as it is.
  void DecompressIfSmall(Message& message) const;
  // Decompresses a message if it is compressed, and charges the call for the memory as it goes.
  absl::Status DecompressWithinLimits(Message& message);
  // Counts the call against --max-streams.
  absl::Status OpenStream();

  // Takes note of a change's attempt, which may bring the call's deadline forward.
  absl::Status ReceiveAttempt(const v1::ChangeAttempt& attempt);
  absl::Status ReceiveAttemptInMetadata();
  // Tells a client that has sent an attempt what the server's clock reads.
  void AddTimeToTrailers();
  // Returns an error once the client has given the request up. Workers may call it too.
  absl::Status CheckClientWaits(Clock::time_point now) const;
  bool is_over() const { return over_; }

  // Runs a handler with its memory charged to this call.
  absl::Status RunMetered(absl::FunctionRef<absl::Status()> handler);
  // Counts the outcome of a request in the metrics.
  void CountOutcome(const absl::Status& status);
  // Sends the final status. For `wait`, see PushbackMs.
  void Finish(const absl::Status& status, JobQueue::Duration wait = {});

  CallResources& resources_;
  Route* route_;  // in a session, the route of the current request
  grpc::ServerContext grpc_context_;
  Stream stream_{&grpc_context_};
  CallContext context_ = {.peer = [this] { return grpc_context_.peer(); }};
  CallMemory::Charge charge_{resources_.memory};
  std::optional<ScopedCount> in_flight_;
  std::optional<ScopedCount> open_stream_;
  std::optional<OpenCalls::Entry> entry_;  // set by Begin
  uint64_t attempt_id_ = 0;                // 0 if the request came without an attempt

 private:
  // Completes when the call has ended or its client has cancelled it.
  struct EndEvent final : Event {
    explicit EndEvent(Call& call) : call(call) {}
    void OnComplete(bool /*ok*/) override {
      call.over_ = true;
      call.Release();
    }
    Call& call;
  };

  EndEvent end_{*this};
  std::atomic<int> holds_ = 2;
  std::atomic<bool> over_ = false;
};

// The three kinds of call: of a Method, of a StreamMethod, and of Session.
Call* NewRequestCall(CallResources& resources, Route& route);
Call* NewStreamCall(CallResources& resources, Route& route);
Call* NewSessionCall(CallResources& resources, Route& route);

}  // namespace sparseops
