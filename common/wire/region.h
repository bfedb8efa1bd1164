// Memory that a client shares with a server, and how the client hands it over.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "kernels/base/descriptor.h"
#include "kernels/base/status.h"

namespace sparseops {

inline constexpr int64_t kMaxRegionBytes = 1 << 30;

// Shared memory, which is unmapped when the last copy of `data` is destroyed. The other process can
// write to it at any time, so it holds only tensors' data, which is copied out before it is
// checked.
struct Region {
  std::shared_ptr<std::byte> data;
  int64_t size = 0;
};

// For the client. Makes a region, and sends it to the offer that has this socket and ticket.
absl::StatusOr<Region> ShareRegion(int64_t size, std::string_view socket, std::string_view ticket);

// For the server: a socket that stays open, while this lives, to receive one region. Any process
// can find the socket, but only the client knows the ticket. One thread at a time may use it.
class RegionOffer {
 public:
  static absl::StatusOr<RegionOffer> Open();

  const std::string& socket() const { return socket_; }
  const std::string& ticket() const { return ticket_; }

  // This never waits, so the client must already have sent the region. The region is sealed: the
  // client cannot shrink it, or give up pages that the server would then have to provide.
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
