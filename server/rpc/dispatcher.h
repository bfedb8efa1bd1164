#pragma once

#include <grpcpp/completion_queue.h>
#include <grpcpp/impl/service_type.h>

#include <atomic>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "server/rpc/method.h"

namespace sparseops {

// Serves unary methods from a completion queue, on raw buffers. A small read runs on the thread
// that received it, since a thread hop would cost a large part of its time. Large reads go to one
// pool and changes to another, so that a change that waits never holds up a lookup.
class Dispatcher final : public grpc::Service {
 public:
  // `on_error` is called after each call that fails, from any thread.
  Dispatcher(Engine& engine, std::span<const Method> methods,
             std::vector<StreamMethod> stream_methods, int threads, std::function<void()> on_error);

  // Once the gRPC server has started.
  void Start(std::unique_ptr<grpc::ServerCompletionQueue> queue);
  // Once it has shut down.
  void Stop();

 private:
  class Call;

  void Poll();

  Engine& engine_;
  std::vector<Method> methods_;
  const int threads_;
  const std::function<void()> on_error_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::atomic<int64_t> calls_ = 0;  // awaited or under way
  std::atomic_flag spinning_;
  ThreadPool large_reads_;
  ThreadPool changes_;
  std::vector<std::jthread> pollers_;
};

}  // namespace sparseops
