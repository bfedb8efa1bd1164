// Memory that a client shares with a server, and how the server comes by it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "kernels/base/descriptor.h"
#include "kernels/base/status.h"

namespace sparseops {

inline constexpr int64_t kMaxRegionBytes = 1 << 30;

// A mapping that is undone with its last copy. The other process can write it at any time, so only
// tensors' data lies here, and that is copied out before anything looks at it.
struct Region {
  std::shared_ptr<std::byte> data;
  int64_t size = 0;
};

// For the client. Makes a region, and sends it to the offer that has this socket and ticket.
absl::StatusOr<Region> ShareRegion(int64_t size, std::string_view socket, std::string_view ticket);

// For the server: a socket that waits for one region. Any process can find the socket, but only the
// client knows the ticket.
class RegionOffer {
 public:
  static absl::StatusOr<RegionOffer> Open();

  const std::string& socket() const { return socket_; }
  const std::string& ticket() const { return ticket_; }

  // Never waits, so the region must have been sent. It is sealed: the client cannot shrink it under
  // the server, or give up pages that the server would then have to provide.
  absl::StatusOr<Region> Accept() const;

 private:
  RegionOffer(Descriptor descriptor, std::string socket, std::string ticket)
      : descriptor_(std::move(descriptor)),
        socket_(std::move(socket)),
        ticket_(std::move(ticket)) {}

  Descriptor descriptor_;
  std::string socket_;
  std::string ticket_;
};

}  // namespace sparseops
