#include "server/net/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <set>
#include <system_error>

namespace sparseops {
namespace {

// How long a peer may leave what it was sent unacknowledged.
constexpr int kSendTimeoutMs = 20'000;

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

absl::StatusOr<AddressList> Resolve(const std::string& host, int port) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), Cat(port).c_str(), &hints, &found);
  if (error != 0) return absl::UnavailableError(gai_strerror(error));
  return AddressList(found, freeaddrinfo);
}

absl::StatusOr<std::set<std::string>> IpsOf(const std::string& host) {
  ASSIGN_OR_RETURN(const AddressList list, Resolve(host, 0));
  std::set<std::string> ips;
  for (const addrinfo* entry = list.get(); entry != nullptr; entry = entry->ai_next) {
    char ip[NI_MAXHOST] = {};
    getnameinfo(entry->ai_addr, entry->ai_addrlen, ip, sizeof(ip), nullptr, 0, NI_NUMERICHOST);
    ips.insert(ip);
  }
  return ips;
}

Descriptor NewSocket(int family) {
  return Descriptor(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

absl::Status FromErrno(int error) {
  if (error == 0) return absl::OkStatus();
  return absl::UnavailableError(std::generic_category().message(error));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(const ListenAddress& address) {
  std::unique_ptr<Listener> listener(new Listener(address));
  RETURN_IF_ERROR(address.path().empty() ? listener->BindHost() : listener->BindPath());
  return listener;
}

Listener::~Listener() {
  if (!address_.path().empty() && !sockets_.empty()) unlink(address_.path().c_str());
}

absl::Status Listener::BindPath() {
  sockaddr_un address = {.sun_family = AF_UNIX};
  address_.path().copy(address.sun_path, sizeof(address.sun_path) - 1);
  // A server that was killed leaves its socket's file behind. Remove it if nobody answers there.
  struct stat file = {};
  if (stat(address.sun_path, &file) == 0 && S_ISSOCK(file.st_mode)) {
    const Descriptor probe = NewSocket(AF_UNIX);
    if (connect(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0 &&
        errno == ECONNREFUSED) {
      unlink(address.sun_path);
    }
  }
  return FromErrno(Listen(NewSocket(AF_UNIX), &address, sizeof(address)));
}

absl::Status Listener::BindHost() {
  ASSIGN_OR_RETURN(const std::set<std::string> ips, IpsOf(address_.host()));
  int error = 0;
  if (ips.contains("0.0.0.0") || ips.contains("::")) {
    error = BindIp("::");
    return FromErrno(error == 0 || error == EADDRINUSE ? error : BindIp("0.0.0.0"));
  }
  for (const std::string& ip : ips) {
    error = BindIp(ip);
    // Two servers that shared a name and a port would each get some of the updates.
    if (error == EADDRINUSE && address_.port() != 0) return FromErrno(error);
  }
  return FromErrno(sockets_.empty() ? error : 0);
}

int Listener::BindIp(const std::string& ip) {
  const absl::StatusOr<AddressList> list = Resolve(ip, port_);
  if (!list.ok()) return EADDRNOTAVAIL;
  const addrinfo& address = **list;
  Descriptor socket = NewSocket(address.ai_family);
  if (socket.get() < 0) return errno;
  // Accepted connections inherit these options.
  const auto set = [&](int level, int name, int value) {
    setsockopt(socket.get(), level, name, &value, sizeof(value));
  };
  set(SOL_SOCKET, SO_REUSEADDR, 1);
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, kSendTimeoutMs);
  if (address.ai_family == AF_INET6) set(IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (const int error = Listen(std::move(socket), address.ai_addr, address.ai_addrlen)) {
    return error;
  }
  sockaddr_in6 bound = {};  // an IPv4 address has its port in the same place
  socklen_t size = sizeof(bound);
  getsockname(sockets_.back().get(), reinterpret_cast<sockaddr*>(&bound), &size);
  port_ = ntohs(bound.sin6_port);
  return 0;
}

int Listener::Listen(Descriptor socket, const void* address, size_t size) {
  if (socket.get() < 0 || bind(socket.get(), static_cast<const sockaddr*>(address), size) != 0 ||
      listen(socket.get(), /*as many as the system allows*/ INT_MAX) != 0) {
    return errno;
  }
  sockets_.push_back(std::move(socket));
  return 0;
}

void Listener::AddTo(std::vector<pollfd>& waits) const {
  for (const Descriptor& socket : sockets_) waits.push_back({socket.get(), POLLIN});
}

void Listener::Shutdown() const {
  for (const Descriptor& socket : sockets_) shutdown(socket.get(), SHUT_RDWR);
}

}  // namespace sparseops
