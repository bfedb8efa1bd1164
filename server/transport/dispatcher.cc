#include "server/transport/dispatcher.h"

#include "common/wire/methods.h"

#include <utility>

namespace sparseops {

Dispatcher::Dispatcher(const TransportParts& parts, const TransportOptions& options,
                       MethodList methods)
    : methods_(std::move(methods)), resources_{parts, options} {
  for (const Method& method : methods_.methods) {
    Route& route = AddRoute(method.path, method.name, method.access, NewRequestCall);
    route.method = &method;
    if (const std::string_view path = method.path; path.starts_with(kNativePathPrefix)) {
      resources_.session_routes[path.substr(kNativePathPrefix.size())] = &route;
    }
  }
  for (const StreamMethod& method : methods_.stream_methods) {
    AddRoute(method.path, method.name, method.access, NewStreamCall).stream_method = &method;
  }
  AddRoute(kSessionPath, "session", Access::kRead, NewSessionCall);
}

// This registers a method as a generated service class would, which takes the server's only use of
// grpc::internal. Every method is declared as a stream, since gRPC would read the request of a
// unary method before the call could be refused.
Route& Dispatcher::AddRoute(const char* path, const char* name, Access access,
                            Call* (*new_call)(CallResources&, Route&)) {
  using grpc::internal::RpcServiceMethod;
  const int index = static_cast<int>(routes_.size());
  AddMethod(new RpcServiceMethod(path, RpcServiceMethod::BIDI_STREAMING, nullptr));
  MarkMethodRaw(index);

  Route& route = routes_.emplace_back();
  route.name = name;
  route.access = access;
  route.changes_tables =
      access >= Access::kWrite && std::string_view(path).starts_with(kNativePathPrefix);
  route.metrics = resources_.parts.metrics.ForMethod(name);
  route.await_call = [this, index, new_call, &route] {
    Call* const call = new_call(resources_, route);
    grpc::ServerCompletionQueue* const events = resources_.pollers.events();
    RequestAsyncBidiStreaming(index, &call->grpc_context(), &call->stream(), events, events,
                              call->tag());
  };
  return route;
}

void Dispatcher::Start(std::unique_ptr<grpc::ServerCompletionQueue> events) {
  resources_.pollers.Start(std::move(events));
  // Each poller may have deferred one await, and there must still be a call ready for each.
  for (const Route& route : routes_) {
    for (int i = 0; i < 2 * resources_.options.threads; ++i) route.await_call();
  }
  watchdog_ = std::jthread([this] { Watch(); });
}

void Dispatcher::Watch() {
  while (!stopped_.WaitForNotificationWithTimeout(absl::FromChrono(Lane::kLongTurn / 2))) {
    const auto now = std::chrono::steady_clock::now();
    resources_.large_reads.EndLongTurns(now);
    resources_.changes.EndLongTurns(now);
    resources_.open_calls.CancelOverdue(now);
  }
}

void Dispatcher::Stop() {
  resources_.pollers.Stop();
  stopped_.Notify();
}

void Dispatcher::Report(MetricWriter& out) {
  const CallMemory::Usage usage = resources_.memory.usage();
  const MemoryShares& shares = resources_.memory.shares();
  constexpr const char* kMemoryHelp = "Memory that is counted against --memory-limit";
  out.Gauge("memory_bytes", kMemoryHelp, usage.tables, {"use", "tables"});
  out.Gauge("memory_bytes", kMemoryHelp, usage.calls, {"use", "calls"});
  out.Gauge("memory_limit_bytes", "--memory-limit", shares.limit);
  out.Gauge("table_memory_limit_bytes", "The tables' share of --memory-limit", shares.tables);
  out.Gauge("threads", "--threads", resources_.options.threads);
  out.Gauge("calls_in_flight", "Calls that are not answered yet", resources_.activity.in_flight());
  const auto report_queue = [&](const JobQueue& queue, int64_t parked) {
    out.Gauge("calls_queued", "Calls that wait for a thread", queue.size() + parked,
              {"queue", queue.name()});
  };
  report_queue(resources_.pollers.small_reads(), 0);
  for (Lane* lane : {&resources_.large_reads, &resources_.changes}) {
    report_queue(lane->queue(), lane->parked());
  }
  int64_t streams = 0;
  for (const Route& route : routes_) streams += route.open_streams;
  out.Gauge("open_streams", "Streaming calls that are open", streams);
}

}  // namespace sparseops
