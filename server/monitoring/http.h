#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "server/monitoring/metrics.h"
#include "server/monitoring/probes.h"
#include "server/net/listener.h"

namespace sparseops {

// Answers /metrics, /healthz and /readyz over plain HTTP, on a thread of its own. Anyone may
// connect, so it bounds what it keeps for a client and lets none hold up another, which the small
// HTTP libraries do not. It serves from its construction until its destruction.
class HttpServer {
 public:
  // `metrics` and `probes` must outlive it.
  HttpServer(std::unique_ptr<Listener> listener, const Metrics& metrics, const Probes& probes);
  ~HttpServer();

 private:
  struct Connection;

  void Serve(const std::stop_token& stop) const;
  // Reads or writes as much as it can without waiting. Returns false once the connection is done.
  bool Proceed(Connection& connection) const;
  std::string Answer(std::string_view request) const;

  const std::unique_ptr<Listener> listener_;
  const Metrics& metrics_;
  const Probes& probes_;
  std::jthread thread_;
};

}  // namespace sparseops
