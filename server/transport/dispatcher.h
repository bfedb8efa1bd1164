#pragma once

#include <grpcpp/completion_queue.h>
#include <grpcpp/impl/service_type.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "absl/synchronization/notification.h"
#include "kernels/base/hash_map.h"
#include "server/monitoring/metrics.h"
#include "server/server.h"
#include "server/transport/attempts.h"
#include "server/transport/call_memory.h"
#include "server/transport/method.h"
#include "server/transport/open_calls.h"
#include "server/transport/queue.h"

namespace sparseops {

// Serves every method from one completion queue, on raw buffers. A small read runs on a thread that
// polls, since a thread hop would cost a large part of its time. If it would wait there or turns
// out to be long, it starts again in the lane of large reads. Changes have another lane, so that
// neither holds up a lookup. The *call.cc files have the life of a call.
class Dispatcher final : public grpc::Service {
 public:
  // For `limit_buffers`, see CallMemory.
  Dispatcher(const ServerParts& parts, const ServerOptions& options, std::vector<Method> methods,
             std::vector<StreamMethod> stream_methods, std::function<void(int64_t)> limit_buffers);

  // Once the gRPC server has started.
  void Start(std::unique_ptr<grpc::ServerCompletionQueue> queue);
  // Refuses new requests, and waits for those under way: at most for `limit`, and for `patience`
  // while they all wait for their clients. Ops and programs are interrupted much sooner.
  void Drain(std::chrono::milliseconds limit, std::chrono::milliseconds patience);
  // After Drain: for the calls that were still computing.
  void WaitForWork() const;
  // Once the gRPC server has shut down.
  void Stop();

  void Report(Figures& figures);

 private:
  class Call;
  class PollerTrim;
  class RequestCall;
  class SessionCall;
  class StreamCall;
  struct Poller;

  // A tag in the completion queue.
  class Event {
   public:
    virtual void Happen(bool ok) = 0;

   protected:
    ~Event() = default;
  };

  struct Route {
    int index;
    const char* name;
    Access access;
    MethodMetrics metrics;
    void (Dispatcher::*await)(Route&);
    bool changes_tables;
    const Method* method = nullptr;               // for AwaitRequest
    const StreamMethod* stream_method = nullptr;  // for AwaitStream
    std::atomic<int64_t> open_streams = 0;
  };

  Route& AddRoute(const char* path, const char* name, Access access,
                  void (Dispatcher::*await)(Route&));
  // Waits for one more call.
  void Await(Route& route) { (this->*route.await)(route); }
  void AwaitRequest(Route& route);
  void AwaitSession(Route& route);
  void AwaitStream(Route& route);
  // The same, but later if that lets the call just taken be answered first.
  void Replace(Route& route);
  void ForgetCall();
  // Has each poller give back its allocator's free memory soon. Only while a call is open.
  void TrimPollers();
  void Poll();
  // Ends the turns and the calls that have taken too long.
  void Watch();
  // Handles the events that are there. False if `end` came first.
  bool TakeArrivals(std::chrono::steady_clock::time_point end);
  Event* NextEvent(bool& ok);
  static absl::Status SubmitTo(Lane& lane, Job& job, JobQueue::Duration time_left);
  // Runs it at once, unless this thread has fallen behind.
  absl::Status SubmitSmallRead(Job& job, JobQueue::Duration time_left);

  static thread_local Poller poller;

  const ServerParts parts_;
  const ServerOptions options_;
  const std::vector<Method> methods_;
  const std::vector<StreamMethod> stream_methods_;
  const std::string shard_;  // "I/N"
  std::vector<std::unique_ptr<Route>> routes_;
  HashMap<std::string_view, Route*> session_routes_;  // by SessionRequest::method
  CallMemory memory_;
  Attempts attempts_;
  OpenCalls open_calls_;
  std::unique_ptr<grpc::ServerCompletionQueue> events_;

  std::atomic<int64_t> calls_ = 0;      // awaited or open
  std::atomic<int64_t> in_flight_ = 0;  // requests and transfers whose replies are not sent yet
  std::atomic<int64_t> working_ = 0;    // those of them that do not wait for their clients
  std::atomic<int64_t> progress_ = 0;   // counts the ends of such work
  std::atomic<bool> draining_ = false;
  std::atomic<bool> ends_programs_ = false;  // and ops
  std::atomic<bool> drained_ = false;

  std::atomic<int> poller_trims_ = 0;  // asked for since they were last done
  std::atomic<int> idle_pollers_ = 0;
  JobQueue small_reads_;
  Lane large_reads_;
  Lane changes_;
  std::vector<std::jthread> pollers_;
  absl::Notification stopped_;
  std::jthread watcher_;
};

}  // namespace sparseops
