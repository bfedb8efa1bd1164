#pragma once

#include <string>
#include <string_view>

#include "kernels/base/status.h"

namespace sparseops {

// Where to listen: HOST:PORT or unix:PATH. It is an immutable value.
class ListenAddress {
 public:
  // An error names `flag`.
  static absl::StatusOr<ListenAddress> Parse(std::string_view flag, std::string_view text);

  // Empty for a Unix socket. An IPv6 address comes without its brackets.
  std::string host() const;
  int port() const { return port_; }
  // Empty unless it is a Unix socket.
  const std::string& path() const { return unix_path_; }
  // The address as text, with `port` in place of its own.
  std::string WithPort(int port) const;

  // Whether only this machine can reach it.
  bool IsLocal() const;

 private:
  std::string host_;
  int port_ = 0;
  std::string unix_path_;
};

}  // namespace sparseops
