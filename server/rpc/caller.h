// Lets a handler ask where the call that it runs came from.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace sparseops {

// The caller of this thread's call, while this lives.
class Caller {
 public:
  // `peer` gives gRPC's name for the other end. Few calls need it, and it allocates.
  explicit Caller(std::function<std::string()> peer) : peer_(std::move(peer)) { current = this; }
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

 private:
  static inline thread_local const Caller* current = nullptr;

  const std::function<std::string()> peer_;
};

}  // namespace sparseops
