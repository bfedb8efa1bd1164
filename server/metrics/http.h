#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <thread>

#include "kernels/core/status.h"
#include "server/metrics/metrics.h"

namespace sparseops {

// Answers /metrics, /healthz and /readyz over plain HTTP, on a thread of its own. Anyone may
// connect, so it bounds what it keeps for a client and lets none hold up another, which the small
// HTTP libraries do not.
class HttpServer {
 public:
  HttpServer(const Metrics& metrics, std::function<bool()> ready)
      : metrics_(metrics), ready_(std::move(ready)) {}
  ~HttpServer();

  // Gives the port, which for 0 is one that the system picks. Call it once.
  absl::StatusOr<int> Listen(const std::string& host, int port);

 private:
  struct Connection;

  void Serve(const std::stop_token& stop) const;
  // False when the connection is to be closed.
  bool Proceed(Connection& connection) const;
  std::string Answer(std::string_view request) const;

  const Metrics& metrics_;
  const std::function<bool()> ready_;
  int listener_ = -1;
  std::jthread thread_;
};

}  // namespace sparseops
