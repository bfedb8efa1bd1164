#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "kernels/core/status.h"
#include "server/metrics/metrics.h"

namespace httplib {
class Server;
}

namespace sparseops {

// Answers /metrics, /healthz and /readyz over plain HTTP, on threads of its own.
class HttpServer {
 public:
  HttpServer(const Metrics& metrics, std::function<bool()> ready);
  ~HttpServer();

  // Gives the port, which for 0 is one that the system picks. Call it once.
  absl::StatusOr<int> Listen(const std::string& host, int port);

 private:
  const std::unique_ptr<httplib::Server> server_;
  std::jthread thread_;
};

}  // namespace sparseops
