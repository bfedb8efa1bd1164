// Preloaded into TensorFlow's server, which listens on every interface whatever it is told and
// runs any graph that it is sent.

#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" [[gnu::visibility("default")]] int bind(int socket, const sockaddr* address,
                                                   socklen_t size) noexcept {
  sockaddr_storage local = {};
  std::memcpy(&local, address, std::min<size_t>(size, sizeof(local)));
  in_addr& v4 = reinterpret_cast<sockaddr_in&>(local).sin_addr;
  in6_addr& v6 = reinterpret_cast<sockaddr_in6&>(local).sin6_addr;
  if (local.ss_family == AF_INET && v4.s_addr == INADDR_ANY) inet_pton(AF_INET, "127.0.0.1", &v4);
  if (local.ss_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&v6)) {
    inet_pton(AF_INET6, "::ffff:127.0.0.1", &v6);
  }
  return static_cast<int>(syscall(SYS_bind, socket, &local, size));
}
