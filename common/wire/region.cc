#include "common/wire/region.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

#include "absl/strings/escaping.h"

namespace sparseops {
namespace {

constexpr int kRandomBytes = 16;
// Accept skips at most this many datagrams that lack the ticket.
constexpr int kMaxStrays = 1024;

absl::Status ErrnoError(std::string_view what,
                        absl::StatusCode code = absl::StatusCode::kResourceExhausted) {
  const std::string cause = std::generic_category().message(errno);
  return {code, Cat("shared memory: ", what, ": ", cause)};
}

// The prefix keeps a server from steering a client's descriptor to another program's socket.
struct SocketAddress {
  explicit SocketAddress(std::string_view socket) {
    const std::string name = Cat("sparseops-", socket.substr(0, 2 * size_t{kRandomBytes}));
    size += name.copy(address.sun_path + 1, name.size());
  }

  sockaddr_un address = {.sun_family = AF_UNIX};
  socklen_t size = offsetof(sockaddr_un, sun_path) + 1;
};

// The buffers of a datagram that carries a ticket and one descriptor.
struct Datagram {
  explicit Datagram(std::string& text) : text{text.data(), text.size()} {}

  iovec text;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header = {.msg_iov = &text,
                   .msg_iovlen = 1,
                   .msg_control = control,
                   .msg_controllen = CMSG_LEN(sizeof(int))};
};

Descriptor OpenSocket() {
  return Descriptor(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

absl::StatusOr<std::string> RandomText() {
  std::string bytes(kRandomBytes, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) return ErrnoError("no random bytes");
  return absl::BytesToHexString(bytes);
}

absl::StatusOr<Region> Map(const Descriptor& file, int64_t size) {
  void* const data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (data == MAP_FAILED) return ErrnoError(Cat("cannot map ", size, " bytes"));
  madvise(data, size, MADV_DONTFORK);  // or a forked child would keep the pages for life
  return Region{{static_cast<std::byte*>(data), [size](void* start) { munmap(start, size); }},
                size};
}

absl::StatusOr<Region> MapSealed(const Descriptor& file) {
  constexpr absl::StatusCode kWrongFile = absl::StatusCode::kInvalidArgument;
  struct stat info = {};
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0 ||
      fstat(file.get(), &info) != 0) {
    return ErrnoError("the region is not a memfd that allows sealing", kWrongFile);
  }
  if (info.st_size < 1 || info.st_size > kMaxRegionBytes) {
    return Invalid("shared memory: the region's size ", info.st_size, " is not in [1, ",
                   kMaxRegionBytes, "]");
  }
  ASSIGN_OR_RETURN(Region region, Map(file, info.st_size));
  // This seal leaves both mappings writable, but stops the client from freeing pages. Truncating
  // drops any pages past the end, which would otherwise be counted below.
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE) != 0 ||
      ftruncate(file.get(), region.size) != 0 || fstat(file.get(), &info) != 0) {
    return ErrnoError("cannot seal the region", kWrongFile);
  }
  if (info.st_blocks * S_BLKSIZE >= region.size) return region;
  return Invalid("shared memory: the region lacks pages; allocate them with fallocate");
}

}  // namespace

absl::StatusOr<Region> ShareRegion(int64_t size, std::string_view socket, std::string_view ticket) {
  const Descriptor file(memfd_create("sparseops", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (file.get() < 0 || TEMP_FAILURE_RETRY(fallocate(file.get(), 0, 0, size)) != 0) {
    return ErrnoError(Cat("cannot make a region of ", size, " bytes"));
  }
  ASSIGN_OR_RETURN(Region region, Map(file, size));

  const Descriptor sender = OpenSocket();
  if (sender.get() < 0) return ErrnoError("cannot open a socket");
  SocketAddress to(socket);
  std::string text(ticket);
  Datagram datagram(text);
  datagram.header.msg_name = &to.address;
  datagram.header.msg_namelen = to.size;
  cmsghdr* const rights = CMSG_FIRSTHDR(&datagram.header);
  *rights = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  const int number = file.get();
  std::memcpy(CMSG_DATA(rights), &number, sizeof(number));
  if (sendmsg(sender.get(), &datagram.header, 0) >= 0) return region;
  if (errno != ECONNREFUSED) return ErrnoError("cannot send the region");
  return absl::FailedPreconditionError(
      "shared memory needs a server on this host, and in this network namespace");
}

absl::StatusOr<RegionOffer> RegionOffer::Open() {
  ASSIGN_OR_RETURN(std::string socket, RandomText());
  ASSIGN_OR_RETURN(std::string ticket, RandomText());
  const SocketAddress own(socket);
  Descriptor descriptor = OpenSocket();
  if (descriptor.get() < 0 ||
      bind(descriptor.get(), reinterpret_cast<const sockaddr*>(&own.address), own.size) != 0) {
    return ErrnoError("cannot open a socket");
  }
  return RegionOffer(std::move(descriptor), std::move(socket), std::move(ticket));
}

absl::StatusOr<Region> RegionOffer::Accept() const {
  for (int strays = 0; strays < kMaxStrays; ++strays) {
    std::string text(ticket_.size(), '\0');
    Datagram datagram(text);
    if (recvmsg(descriptor_.get(), &datagram.header, MSG_CMSG_CLOEXEC) < 0) break;
    const cmsghdr* const rights = CMSG_FIRSTHDR(&datagram.header);
    if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) continue;
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights), sizeof(number));
    const Descriptor file(number);
    if (text == ticket_) return MapSealed(file);
  }
  return absl::FailedPreconditionError("shared memory: no region has come with the offer's ticket");
}

}  // namespace sparseops
