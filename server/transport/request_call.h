#pragma once

#include "server/transport/call.h"

namespace sparseops {

// A call of a Method: one request, or a stream of them that are answered one at a time. It holds no
// thread while it waits for its client. See Call for its threading and lifetime.
//
// A request passes through Read, Receive, Submit, Run, Answer and Send.
class RequestCall : public Call, private Job {
 public:
  RequestCall(CallResources& resources, Route& route, bool is_stream)
      : Call(resources, route), is_stream_(is_stream) {}

 protected:
  // Reserves what the call needs before its first request is read.
  virtual absl::Status Open();
  // Takes `request_`, which has just been read. It must lead to one call of Send or Refuse.
  virtual void Receive();
  // Sends the result of a request.
  virtual void Answer(absl::StatusOr<Message> reply);

  absl::Status CheckSize(int64_t request_bytes) const;
  // Queues or runs `request_`, which leads to Answer.
  void Submit();
  void Send(const grpc::ByteBuffer& message);
  // Ends the call without running a request.
  void Refuse(const absl::Status& status);
  JobQueue& queue() { return lane_ != nullptr ? lane_->queue() : resources_.pollers.small_reads(); }

  Message request_;
  Clock::time_point call_deadline_;  // a request in a session may have an earlier one

 private:
  class Scope;

  // The gRPC operation that the call waits for.
  enum class State : uint8_t { kAwaiting, kReading, kWriting, kFinishing };

  void OnComplete(bool ok) override;
  void Accept();
  // Chooses the lane for a request of this size, and reserves its memory.
  absl::Status Reserve(int64_t request_bytes);
  void Read();
  void Run(absl::FunctionRef<void()> end_turn) override;
  absl::StatusOr<Message> Handle();
  // Runs the request again in a lane. If `lock` is not null, it goes behind the calls that already
  // wait for that lock.
  absl::Status Restart(const void* lock);
  // Refuses a reply of this size if the connection has too many that its client has not read.
  absl::Status CheckCapacityToSend(int64_t bytes) const;
  // Ends the work that Submit began, and answers.
  void Complete(absl::StatusOr<Message> reply);
  void End(const absl::Status& status);
  JobQueue::Duration TimeLeft() const { return context_.deadline - Clock::now(); }

  const bool is_stream_;
  State state_ = State::kAwaiting;
  Lane* lane_ = nullptr;  // null for a small read, which runs on a poller
  Clock::time_point arrived_;
  bool restartable_ = false;    // whether `request_` is kept while the handler runs
  const void* line_ = nullptr;  // the lock for which the call is parked, and then first in line
};

}  // namespace sparseops
