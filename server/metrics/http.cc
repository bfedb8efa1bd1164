#include "server/metrics/http.h"

#include <httplib.h>

namespace sparseops {

HttpServer::HttpServer(const Metrics& metrics, std::function<bool()> ready)
    : server_(std::make_unique<httplib::Server>()) {
  // Every request ends here, before its body would be read.
  server_->set_pre_routing_handler([&metrics, ready = std::move(ready)](
                                       const httplib::Request& request, httplib::Response& reply) {
    const auto answer = [&reply](int status, const std::string& text) {
      reply.status = status;
      reply.set_content(text, "text/plain; version=0.0.4; charset=utf-8");
      return httplib::Server::HandlerResponse::Handled;
    };
    if (!request.ranges.empty()) return answer(416, "");
    if (request.method != "GET" && request.method != "HEAD") return answer(405, "use GET\n");
    if (request.path == "/healthz") return answer(200, "alive\n");
    if (request.path == "/readyz")
      return ready() ? answer(200, "ready\n") : answer(503, "not ready\n");
    if (request.path == "/metrics") return answer(200, metrics.Scrape());
    return answer(404, "the paths are /metrics, /healthz and /readyz\n");
  });
  // A connection holds a thread, so none is kept open or waited for long.
  server_->new_task_queue = [] { return new httplib::ThreadPool(8); };
  server_->set_keep_alive_max_count(1);
  server_->set_keep_alive_timeout(1);
  server_->set_read_timeout(1);
  server_->set_write_timeout(2);
  // The library's default would let two servers share the port.
  server_->set_socket_options([](int socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  });
}

HttpServer::~HttpServer() { server_->stop(); }

absl::StatusOr<int> HttpServer::Listen(const std::string& host, int port) {
  if (port == 0) {
    port = server_->bind_to_any_port(host);
  } else if (!server_->bind_to_port(host, port)) {
    port = -1;
  }
  if (port < 0) return absl::UnavailableError("it is in use, or not an address of this machine");
  thread_ = std::jthread([this] { server_->listen_after_bind(); });
  while (!server_->is_running()) std::this_thread::yield();  // until then, stop() does nothing
  return port;
}

}  // namespace sparseops
