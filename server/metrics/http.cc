#include "server/metrics/http.h"

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <list>
#include <memory>
#include <system_error>
#include <vector>

namespace sparseops {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxRequestBytes = 16 << 10;
constexpr size_t kMaxConnections = 32;  // beyond which the oldest is closed
constexpr std::chrono::seconds kConnectionTime(10);

}  // namespace

// For one request.
struct HttpServer::Connection {
  explicit Connection(int socket) : socket(socket) {}
  Connection(const Connection&) = delete;
  ~Connection() { close(socket); }

  const int socket;
  const Clock::time_point end = Clock::now() + kConnectionTime;
  std::string request;
  std::string unsent;
};

HttpServer::~HttpServer() {
  if (listener_ < 0) return;
  thread_.request_stop();
  shutdown(listener_, SHUT_RDWR);  // wakes the thread
  if (thread_.joinable()) thread_.join();
  close(listener_);
}

absl::StatusOr<int> HttpServer::Listen(const std::string& host, int port) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), Cat(port).c_str(), &hints, &found)) {
    return Invalid(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> address(found, freeaddrinfo);
  listener_ = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const int yes = 1;
  sockaddr_in6 bound = {};  // an IPv4 address has its port in the same place
  socklen_t size = sizeof(bound);
  if (listener_ < 0 || setsockopt(listener_, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) != 0 ||
      bind(listener_, address->ai_addr, address->ai_addrlen) != 0 ||
      listen(listener_, SOMAXCONN) != 0 ||
      getsockname(listener_, reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    return absl::UnavailableError(std::generic_category().message(errno));
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { Serve(stop); });
  return ntohs(bound.sin6_port);
}

void HttpServer::Serve(const std::stop_token& stop) const {
  std::list<Connection> connections;
  while (!stop.stop_requested()) {
    std::vector<pollfd> waits = {{listener_, POLLIN}};
    for (const Connection& connection : connections) {
      waits.push_back(
          {connection.socket, static_cast<int16_t>(connection.unsent.empty() ? POLLIN : POLLOUT)});
    }
    poll(waits.data(), waits.size(), /*timeout=*/1000);
    auto wait = waits.begin();
    connections.remove_if([&](Connection& connection) {
      return ((++wait)->revents != 0 && !Proceed(connection)) || Clock::now() > connection.end;
    });
    if (waits.front().revents != POLLIN) continue;
    if (connections.size() == kMaxConnections) connections.pop_front();
    const int socket = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket >= 0) {
      connections.emplace_back(socket);
    } else {  // as when the process is out of descriptors
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

bool HttpServer::Proceed(Connection& connection) const {
  std::string& unsent = connection.unsent;
  if (unsent.empty()) {
    char buffer[4096];
    const ssize_t got = recv(connection.socket, buffer, sizeof(buffer), 0);
    if (got <= 0) return got < 0 && errno == EAGAIN;
    const std::string& request = connection.request.append(buffer, got);
    if (request.find("\r\n\r\n") == request.npos) return request.size() < kMaxRequestBytes;
    unsent = Answer(request);
  }
  const ssize_t sent = send(connection.socket, unsent.data(), unsent.size(), MSG_NOSIGNAL);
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
  if (method != "GET" && method != "HEAD") return reply("501 Not Implemented", "use GET\n");
  if (path == "/metrics") return reply("200 OK", metrics_.Scrape());
  if (path == "/healthz") return reply("200 OK", "alive\n");
  if (path != "/readyz") return reply("404 Not Found", "try /metrics, /healthz or /readyz\n");
  return ready_() ? reply("200 OK", "ready\n") : reply("503 Service Unavailable", "not ready\n");
}

}  // namespace sparseops
