#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/core/status.h"

namespace sparseops {

class Engine;

struct ServerOptions {
  std::vector<std::string> listen = {"127.0.0.1:50051"};
  bool insecure = false;
  int threads = 1;
  int64_t max_message_bytes = 256 << 20;

  absl::Status Check() const;
};

// Listens, and answers every protocol from one engine. The destructor turns health to NOT_SERVING,
// refuses new calls, and waits for those under way.
class Server {
 public:
  // `on_device_lost` may be called from any thread, and more than once.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Engine& engine, const ServerOptions& options,
                                                       std::function<void()> on_device_lost);
  virtual ~Server() = default;

  // With the ports that were picked.
  virtual const std::vector<std::string>& addresses() const = 0;
};

}  // namespace sparseops
