// The flags that every command takes, and the client that they describe.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/flags/flag.h"
#include "sparseops/client.h"

namespace sparseops::cli {

struct GlobalFlags {
  std::string address = "127.0.0.1:50051";
  double timeout = 60;
  std::optional<std::string> token_file;
  bool tls = false;
  std::optional<std::string> tls_ca, tls_cert, tls_key, tls_server_name;
  bool insecure = false;
  bool shared_memory = false;
  bool json = false;
};

struct GlobalFlag {
  Flag flag;
  std::string variable;  // the environment variable, if any, to read when the flag is absent
};

std::vector<GlobalFlag> BindGlobalFlags(GlobalFlags& global);

// Reads the token, and returns options under which Ctrl-C cancels a call.
absl::StatusOr<client::ClientOptions> ClientOptionsOf(const GlobalFlags& global);
absl::StatusOr<client::Client> Connect(const GlobalFlags& global);

// Returns the address of each shard, to show to the user.
std::vector<std::string> ShardAddresses(const GlobalFlags& global);

}  // namespace sparseops::cli
