#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "server/net/listener.h"

namespace sparseops {

// Raises the soft limit of open files to the hard one.
void RaiseOpenFileLimit();

// Accepts connections on a thread of its own, and goes on after any error. gRPC's own loop ends for
// good at the first one, and lets connections take every descriptor. Thread-safe. It accepts from
// its construction until its destruction.
class Acceptor {
 public:
  struct Limits {
    int64_t connections;           // other open files count towards it
    int64_t reserved_descriptors;  // how much of the limit of open files is kept for other uses
  };

  // `take` owns each socket that it is given. A connection beyond the limits is closed at once.
  Acceptor(std::vector<std::unique_ptr<Listener>> listeners, Limits limits,
           std::function<void(int listener, int socket)> take);
  ~Acceptor();

  // Returns an error if a new connection would not be served now.
  absl::Status CheckAccepting() const;

 private:
  void Run(const std::stop_token& stop);
  absl::Status CheckCapacityFor(int descriptor) const;

  const std::vector<std::unique_ptr<Listener>> listeners_;
  const Limits limits_;
  const std::function<void(int, int)> take_;
  std::atomic<int> error_ = 0;  // the errno of the latest round of accepts, or 0
  std::jthread thread_;
};

}  // namespace sparseops
