#pragma once

#include "common/wire/region.h"
#include "server/transport/call.h"

namespace sparseops {

// A call of a Method: one request, or a stream of them. It holds no thread while it waits.
class Dispatcher::RequestCall : public Call, private Job {
 public:
  RequestCall(Dispatcher& dispatcher, Route& route, bool is_stream)
      : Call(dispatcher, route), is_stream_(is_stream) {}

 protected:
  // Before the first request is read.
  virtual absl::Status Admit();
  // `request_` has come. Leads to one call of Send or End.
  virtual void Receive();
  virtual void Answer(const absl::StatusOr<grpc::ByteBuffer>& reply);

  absl::Status CheckSize(int64_t request_bytes) const;
  // Queues or runs `request_`, which leads to Answer.
  void Submit();
  void Send(const grpc::ByteBuffer& message);
  // Ends the call without running a request.
  void Refuse(const absl::Status& status);
  JobQueue& queue() { return lane_ != nullptr ? lane_->queue() : dispatcher_.small_reads_; }

  grpc::ByteBuffer request_;
  Clock::time_point stream_deadline_;  // a request of a session may have an earlier one
  Region region_;                      // only a session has one

 private:
  class Work;

  enum class State : uint8_t { kAwaited, kReading, kWriting, kFinishing };

  void Happen(bool ok) override;
  void Accept();
  absl::Status Reserve(int64_t request_bytes);
  void Read();
  void Run(absl::FunctionRef<void()> on_waiting) override;
  absl::StatusOr<grpc::ByteBuffer> Handle(absl::FunctionRef<void()> on_waiting);
  // Runs it again in a lane, after the calls that wait for `lock` if there is one.
  absl::Status Restart(const void* lock);
  absl::Status CheckRoomToSend(int64_t bytes) const;
  void Reply(const absl::StatusOr<grpc::ByteBuffer>& reply);
  void End(const absl::Status& status);
  JobQueue::Duration TimeLeft() const { return deadline_ - Clock::now(); }

  const bool is_stream_;
  State state_ = State::kAwaited;
  Lane* lane_ = nullptr;  // none for a small read
  Clock::time_point arrived_;
  bool restartable_ = false;
  const void* line_ = nullptr;  // the lock in whose line it is
};

}  // namespace sparseops
