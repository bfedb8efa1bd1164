#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/base/status.h"
#include "server/security/credentials.h"

namespace sparseops {

class Engine;
class Metrics;
class Probes;

struct ServerOptions {
  std::vector<std::string> listen = {"127.0.0.1:50051"};
  SecurityOptions security;
  int threads = 1;
  int64_t memory_limit = INT64_MAX;  // of which the engine has MemoryShares::tables
  int64_t max_message_bytes = 256 << 20;
  int64_t max_queue = 1024;
  int64_t max_streams = 256;
  double max_connection_age = 0;  // in seconds; 0 for no limit
  bool allow_shared_memory = false;

  absl::Status Check() const;
};

// They outlive the server.
struct ServerParts {
  Engine& engine;
  const Credentials& credentials;
  Metrics& metrics;
  Probes& probes;
  std::function<void()> on_device_lost;  // called from any thread, and more than once
};

// Listens, and answers every protocol from one engine.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerParts& parts,
                                                       const ServerOptions& options);
  virtual ~Server() = default;

  // Turns health to NOT_SERVING, refuses new calls, and waits for those under way. Then no call can
  // change the engine. False if a client that reads nothing keeps gRPC from closing its connection:
  // the destructor would wait for that client. Call it once, before the destructor.
  virtual bool Stop() = 0;

  // With the ports that were picked.
  virtual const std::vector<std::string>& addresses() const = 0;
};

}  // namespace sparseops
