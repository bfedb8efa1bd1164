// Lets a handler ask about the other end of the call that it runs.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "common/wire/region.h"

namespace sparseops {

// The caller of this thread's call, while this lives.
class Caller {
 public:
  // `peer` gives gRPC's name for the other end. Few calls need it, and it allocates.
  explicit Caller(std::function<std::string()> peer, const Region* region = nullptr)
      : peer_(std::move(peer)), region_(region) {
    current = this;
  }
  Caller(const Caller&) = delete;
  ~Caller() { current = nullptr; }

  // Whether it came over loopback or a Unix socket. False outside of a call.
  static bool IsOnThisHost() {
    if (current == nullptr) return false;
    const std::string peer = current->peer_();
    for (const std::string_view local : {"unix:", "ipv4:127.", "ipv6:%5B::1%5D:"}) {
      if (peer.starts_with(local)) return true;
    }
    return false;
  }

  // The memory that it shares. A reply whose tensor already lies at its start is not copied.
  static Region SharedRegion() {
    return current != nullptr && current->region_ != nullptr ? *current->region_ : Region();
  }

 private:
  static inline thread_local const Caller* current = nullptr;

  const std::function<std::string()> peer_;
  const Region* const region_;
};

}  // namespace sparseops
