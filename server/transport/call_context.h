#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "common/wire/region.h"

namespace sparseops {

// What a handler may know about the call that it serves. The transport owns it, and it is valid and
// does not change until the handler returns.
struct CallContext {
  // Whether the client came over loopback or a Unix socket.
  bool IsOnThisHost() const {
    const std::string name = peer();
    return name.starts_with("unix:") || name.starts_with("ipv4:127.") ||
           name.starts_with("ipv6:%5B::1%5D:");
  }

  // Returns gRPC's name for the client. It is a function because it allocates, and few calls ask.
  std::function<std::string()> peer = [] { return std::string(); };
  // The memory that the client shares, if any. A reply's first tensor is not copied if the handler
  // computes it at the start of this. The request's tensors lie here too, so a handler must call
  // WorkScope::BeginEffects before it writes.
  Region region;
  // When the client stops waiting. WorkScope::Check fails from then on.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
};

}  // namespace sparseops
