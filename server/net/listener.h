#pragma once

#include <poll.h>

#include <memory>
#include <string>
#include <vector>

#include "kernels/base/descriptor.h"
#include "kernels/base/status.h"
#include "server/net/address.h"

namespace sparseops {

// The non-blocking sockets that listen at one address. A name has one for each of its IP addresses,
// and 0.0.0.0 and [::] both stand for every address of both IP versions. Thread-safe once it is
// open. The destructor closes the sockets, and removes a Unix socket's file.
class Listener {
 public:
  static absl::StatusOr<std::unique_ptr<Listener>> Open(const ListenAddress& address);
  ~Listener();

  // The address as text, with the port that the system picked for port 0.
  std::string address() const { return address_.WithPort(port_); }
  // Adds an entry that waits for connections on each socket.
  void AddTo(std::vector<pollfd>& waits) const;
  // Refuses further connections, and wakes a thread that polls the sockets.
  void Shutdown() const;

 private:
  explicit Listener(ListenAddress address) : address_(std::move(address)), port_(address_.port()) {}

  absl::Status BindPath();
  absl::Status BindHost();
  // These return 0 or an errno.
  int BindIp(const std::string& ip);
  int Listen(Descriptor socket, const void* address, size_t size);

  const ListenAddress address_;
  int port_;
  std::vector<Descriptor> sockets_;
};

}  // namespace sparseops
