#include "server/net/address.h"

#include <arpa/inet.h>
#include <sys/un.h>

#include "absl/strings/numbers.h"

namespace sparseops {

absl::StatusOr<ListenAddress> ListenAddress::Parse(std::string_view flag, std::string_view text) {
  ListenAddress address;
  if (constexpr std::string_view kScheme = "unix:"; text.starts_with(kScheme)) {
    address.unix_path_ = text.substr(kScheme.size());
    constexpr size_t kMaxPath = sizeof(sockaddr_un::sun_path) - 1;
    if (!address.unix_path_.empty() && address.unix_path_.size() <= kMaxPath) return address;
    return Invalid(flag, " ", Quoted(text), ": the path must have 1 to ", kMaxPath, " bytes");
  }
  const size_t colon = text.rfind(':');
  uint32_t port = 0;
  if (colon == 0 || colon == text.npos ||
      !absl::SimpleAtoi(std::string(text.substr(colon + 1)), &port) || port > UINT16_MAX) {
    return Invalid(flag, " ", Quoted(text), " is not HOST:PORT or unix:PATH");
  }
  address.port_ = static_cast<int>(port);
  address.host_ = text.substr(0, colon);
  return address;
}

std::string ListenAddress::host() const {
  return host_.starts_with('[') && host_.ends_with(']') ? host_.substr(1, host_.size() - 2) : host_;
}

std::string ListenAddress::WithPort(int port) const {
  return unix_path_.empty() ? Cat(host_, ":", port) : Cat("unix:", unix_path_);
}

bool ListenAddress::IsLocal() const {
  if (!unix_path_.empty() || host_ == "localhost" || host_ == "[::1]") return true;
  in_addr ip = {};
  return inet_pton(AF_INET, host_.c_str(), &ip) == 1 && ntohl(ip.s_addr) >> 24 == IN_LOOPBACKNET;
}

}  // namespace sparseops
