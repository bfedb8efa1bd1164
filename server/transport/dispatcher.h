#pragma once

#include <grpcpp/impl/service_type.h>

#include <deque>
#include <memory>
#include <thread>

#include "absl/synchronization/notification.h"
#include "server/transport/call.h"

namespace sparseops {

// The transport as the server sees it: one gRPC service that serves every method on raw buffers. It
// registers the methods, owns what calls share, and makes a Call for each client that comes.
//
// A small read runs on the poller that received it. If it would wait there, or turns out to be
// long, it starts again in the lane of large reads. Changes have another lane, so that neither kind
// holds up a small read.
//
// It must outlive the gRPC server. Call Start, activity().Drain and Stop once each, in that order.
// Report may be called from any thread at any time.
class Dispatcher final : public grpc::Service {
 public:
  Dispatcher(const TransportParts& parts, const TransportOptions& options, MethodList methods);

  // Call this once the gRPC server has started.
  void Start(std::unique_ptr<grpc::ServerCompletionQueue> events);
  Activity& activity() { return resources_.activity; }
  // Call this once the gRPC server has shut down.
  void Stop();

  void Report(MetricWriter& out);

 private:
  Route& AddRoute(const char* path, const char* name, Access access,
                  Call* (*new_call)(CallResources&, Route&));
  // Until Stop, ends the turns and cancels the calls that have taken too long.
  void Watch();

  const MethodList methods_;
  std::deque<Route> routes_;
  CallResources resources_;
  absl::Notification stopped_;
  std::jthread watchdog_;
};

}  // namespace sparseops
