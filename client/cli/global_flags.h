// From the connection flags to a client.
#pragma once

#include <string>
#include <vector>

#include "client/cli/command.h"
#include "sparseops/client.h"

namespace sparseops::cli {

std::vector<Parameter> ConnectionFlags();

struct Destination {
  absl::StatusOr<client::Client> Connect() const {
    return client::Client::Connect(addresses, options);
  }

  std::vector<std::string> addresses;  // one for each shard
  client::ClientOptions options;       // Ctrl-C cancels a call
};

absl::StatusOr<Destination> ReadDestination(const Arguments& arguments);
absl::StatusOr<client::Client> Connect(const Arguments& arguments);

}  // namespace sparseops::cli
