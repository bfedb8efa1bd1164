#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/base/status.h"
#include "server/security/credentials.h"
#include "server/transport/options.h"

namespace sparseops {

class Engine;
class Metrics;
class Probes;

struct ServerOptions : TransportOptions {
  // Refuses to listen beyond this machine without TLS and a way to tell clients apart.
  absl::Status Check() const;

  std::vector<std::string> listen = {"127.0.0.1:50051"};
  SecurityOptions security;
  double max_connection_age = 0;  // in seconds; 0 for no limit
};

// What a server uses but does not own. All of it must outlive the server.
struct ServerParts {
  Engine& engine;
  const Credentials& credentials;
  Metrics& metrics;
  Probes& probes;
  std::function<void()> on_device_lost;  // called from any thread, and more than once
};

// Listens, and answers every protocol from one engine, on threads of its own. One thread starts,
// stops and destroys it.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerParts& parts,
                                                       const ServerOptions& options);
  virtual ~Server() = default;

  // Turns health to NOT_SERVING, refuses new calls, and waits for those under way. After that no
  // call can change the engine. Call it once, before the destructor. It returns false if a client
  // that reads nothing keeps gRPC from closing its connection; the destructor would then wait for
  // that client.
  virtual bool Stop() = 0;

  // The addresses that it listens on, with the ports that the system picked.
  virtual const std::vector<std::string>& addresses() const = 0;
};

}  // namespace sparseops
