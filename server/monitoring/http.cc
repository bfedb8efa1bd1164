#include "server/monitoring/http.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <list>
#include <vector>

#include "kernels/base/status.h"

namespace sparseops {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxRequestBytes = 16 << 10;
constexpr size_t kMaxConnections = 32;  // a further one closes the oldest
constexpr std::chrono::seconds kConnectionTime(10);

}  // namespace

// A connection carries one request, and is closed after its reply.
struct HttpServer::Connection {
  Descriptor socket;
  const Clock::time_point end = Clock::now() + kConnectionTime;
  std::string request;
  std::string unsent;
};

HttpServer::HttpServer(std::unique_ptr<Listener> listener, const Metrics& metrics,
                       const Probes& probes)
    : listener_(std::move(listener)),
      metrics_(metrics),
      probes_(probes),
      thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

HttpServer::~HttpServer() {
  thread_.request_stop();
  listener_->Shutdown();
}

void HttpServer::Serve(const std::stop_token& stop) const {
  std::list<Connection> connections;
  while (!stop.stop_requested()) {
    std::vector<pollfd> waits;
    for (const Connection& connection : connections) {
      waits.push_back({connection.socket.get(),
                       static_cast<int16_t>(connection.unsent.empty() ? POLLIN : POLLOUT)});
    }
    listener_->AddTo(waits);
    poll(waits.data(), waits.size(), /*timeout=*/1000);
    auto wait = waits.begin();
    connections.remove_if([&](Connection& connection) {
      return ((wait++)->revents != 0 && !Proceed(connection)) || Clock::now() > connection.end;
    });
    for (; wait != waits.end(); ++wait) {
      if (wait->revents != POLLIN) continue;
      if (connections.size() == kMaxConnections) connections.pop_front();
      const int socket = accept4(wait->fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
      if (socket >= 0) {
        connections.push_back({Descriptor(socket)});
      } else {  // as when the system is out of descriptors
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
    }
  }
}

bool HttpServer::Proceed(Connection& connection) const {
  std::string& unsent = connection.unsent;
  if (unsent.empty()) {
    char buffer[4096];
    const ssize_t got = recv(connection.socket.get(), buffer, sizeof(buffer), 0);
    if (got <= 0) return got < 0 && errno == EAGAIN;
    const std::string& request = connection.request.append(buffer, got);
    if (request.find("\r\n\r\n") == request.npos) return request.size() < kMaxRequestBytes;
    unsent = Answer(request);
  }
  const ssize_t sent = send(connection.socket.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
  if (sent < 0) return errno == EAGAIN;
  return !unsent.erase(0, sent).empty();
}

std::string HttpServer::Answer(std::string_view request) const {
  const std::string_view method = request.substr(0, request.find(' '));
  std::string_view path = request.substr(std::min(method.size() + 1, request.size()));
  path = path.substr(0, path.find_first_of(" ?"));
  const auto reply = [method](const char* status, const std::string& text) {
    return Cat("HTTP/1.1 ", status, "\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8",
               "\r\nContent-Length: ", text.size(), "\r\nConnection: close\r\n\r\n",
               method == "HEAD" ? "" : text);
  };
  const auto probe = [&](Probes::Kind kind, const char* good) {
    const absl::Status status = probes_.Run(kind);
    return status.ok()
               ? reply("200 OK", Cat(good, "\n"))
               : reply("503 Service Unavailable", Cat("not ", good, ": ", status.message(), "\n"));
  };
  if (method != "GET" && method != "HEAD") return reply("501 Not Implemented", "use GET\n");
  if (path == "/metrics") return reply("200 OK", metrics_.Scrape());
  if (path == "/healthz") return probe(Probes::Kind::kLiveness, "alive");
  if (path == "/readyz") return probe(Probes::Kind::kReadiness, "ready");
  return reply("404 Not Found", "try /metrics, /healthz or /readyz\n");
}

}  // namespace sparseops
