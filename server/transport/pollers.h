// The network threads.
#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "server/transport/queue.h"

namespace sparseops {

// Something that waits for a gRPC operation. Every tag in the completion queue points to one.
class Event {
 public:
  // Runs on a poller, and must not block. `ok` is gRPC's result for the operation.
  virtual void OnComplete(bool ok) = 0;

 protected:
  ~Event() = default;
};

// The threads that poll the server's one completion queue. They handle its events, and also run
// small reads themselves, since a hop to another thread would cost a large part of such a call's
// time. Thread-safe. If it has been started, it must be stopped before it is destroyed.
class Pollers final : private Event {
 public:
  Pollers(int threads, int64_t max_queue)
      : thread_count_(threads), small_reads_("small reads", threads, max_queue) {}

  void Start(std::unique_ptr<grpc::ServerCompletionQueue> events);
  // Waits until every Hold has been released, and then ends the threads.
  void Stop();

  grpc::ServerCompletionQueue* events() const { return events_.get(); }
  // gRPC aborts if an operation starts on a queue that has shut down, so whatever may still start
  // one holds the queue open.
  void Hold() { ++holds_; }
  void Release();

  // For a poller. It runs `job` at once, or queues it if the pollers have fallen behind.
  absl::Status SubmitSmallRead(Job& job, JobQueue::Duration time_left);
  // Submits to `lane`, and counts that as traffic for which this thread may keep spinning.
  static absl::Status SubmitTo(Lane& lane, Job& job, JobQueue::Duration time_left);
  // For a poller. It runs `task` after the next small read, so as not to delay that one's reply, or
  // else when the next task is deferred. The task must outlive the pollers.
  static void Defer(const std::function<void()>& task);

  // Has each poller return its allocator's free memory to the system soon. The caller must hold the
  // queue open.
  void Trim();

  JobQueue& small_reads() { return small_reads_; }

 private:
  void Poll();
  // Handles the events that are ready, and returns false if `end` came before the last of them.
  bool HandleReadyEvents(std::chrono::steady_clock::time_point end);
  // Returns null once the queue has shut down.
  Event* WaitForEvent(bool& ok);
  // One step of a trim, which runs when its alarm fires.
  void OnComplete(bool ok) override;

  const int thread_count_;
  std::unique_ptr<grpc::ServerCompletionQueue> events_;
  JobQueue small_reads_;
  std::atomic<int64_t> holds_ = 0;
  std::atomic<int> idle_threads_ = 0;
  std::atomic<int> trim_requests_ = 0;  // since the last trim ended
  // The trim under way. Only the thread that starts it or takes its alarm uses this.
  struct {
    grpc::Alarm alarm;
    int requests_seen = 0;
    int tries_left = 0;
    std::set<std::thread::id> threads;  // those that have trimmed
  } trim_;
  std::vector<std::jthread> threads_;
};

}  // namespace sparseops
