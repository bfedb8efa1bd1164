// What all calls share: the token, limits, metrics and the end.
#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>

#include <optional>

#include "kernels/base/call_scope.h"
#include "kernels/base/work_scope.h"
#include "server/transport/compression.h"
#include "server/transport/dispatcher.h"

namespace sparseops {

// A call owns itself, and is its own tag in the completion queue.
class Dispatcher::Call : public Event {
 public:
  void Await();

 protected:
  using Clock = std::chrono::steady_clock;

  static constexpr int64_t kMaxSmallBytes = 256 << 10;
  static constexpr int64_t kCallBytes = CallMemory::kCallBytes;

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

  // Charges the call for what the engine allocates.
  class Scope final : public CallScope {
   public:
    Scope(CallMemory::Charge& charge, absl::FunctionRef<void()> on_waiting)
        : charge_(charge), on_waiting_(on_waiting) {}

   private:
    void OnWaiting() override { on_waiting_(); }
    int64_t HeldByOthers(const MemoryBudget& budget) const override {
      return charge_.BorrowedByOthers(budget);
    }

    CallMemory::Charge& charge_;
    absl::FunctionRef<void()> on_waiting_;
    MemoryMeter meter_{charge_};
  };

  // As it arrived, and decoded.
  static constexpr int64_t MemoryForRequest(int64_t bytes) { return kCallBytes + 2 * bytes; }
  static int64_t SizeOf(const grpc::ByteBuffer& buffer) {
    return static_cast<int64_t>(buffer.Length());
  }
  static grpc::ByteBuffer EmptyMessage();
  static absl::Status Stopping() { return absl::UnavailableError("the server is stopping"); }
  // The pause that a refused client should make, if any. `wait` is how long the queue is.
  static std::optional<uint32_t> PushbackMs(const absl::Status& status, JobQueue::Duration wait);

  Call(Dispatcher& dispatcher, Route& route);
  virtual ~Call() = default;

  Event* tag() { return this; }
  // The first thing after gRPC has given it a client.
  void Begin();
  // For a call that never began.
  void Destroy();
  // A call that has begun is destroyed when it is released, and gRPC has reported its end.
  void Hold() { ++owners_; }
  void Release();

  // Health checks are answered whatever the load, and while the server drains.
  bool is_probe() const { return route_->access == Access::kAnyone; }

  std::string_view Metadata(const char* key) const;
  // By the tokens now in force, so that a stream does not outlive its token.
  absl::Status CheckToken() const;
  absl::Status CheckWelcome() const;
  // These leave a message alone unless it is compressed. The first is quick enough for a network
  // thread, and also leaves what is not small. The second charges the call as it goes.
  void ExpandIfSmall(grpc::ByteBuffer& message) const;
  absl::Status ExpandWithinLimits(grpc::ByteBuffer& message);
  absl::Status OpenStream();

  // For a change. Its deadline can only bring the call's forward.
  absl::Status ReceiveAttempt(const v1::ChangeAttempt& attempt);
  absl::Status ReceiveAttemptInMetadata();
  void AddTimeToTrailers();
  // An error once the client has given up the request. Any thread that works for it may ask.
  absl::Status CheckAwaited(Clock::time_point now) const;
  bool is_over() const { return over_; }

  void BeginWork() { ++dispatcher_.working_; }
  void EndWork();
  void Record(const absl::Status& status);
  void Finish(const absl::Status& status, JobQueue::Duration wait = {});

  Dispatcher& dispatcher_;
  Route* route_;
  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{&context_};
  CallMemory::Charge charge_{dispatcher_.memory_};
  std::optional<Counted> in_flight_;
  std::optional<Counted> open_stream_;
  std::optional<OpenCalls::Entry> entry_;
  Clock::time_point deadline_;
  uint64_t attempt_id_ = 0;

 private:
  struct Done final : Event {
    explicit Done(Call& call) : call(call) {}
    void Happen(bool /*ok*/) override {
      call.over_ = true;
      call.Release();
    }
    Call& call;
  };

  Done done_{*this};
  std::atomic<int> owners_ = 2;
  std::atomic<bool> over_ = false;
};

}  // namespace sparseops
