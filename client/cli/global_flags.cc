#include "client/cli/global_flags.h"

#include <cstdlib>

#include "client/cli/files.h"
#include "client/cli/terminal.h"
#include "client/cli/text.h"

namespace sparseops::cli {
namespace {

absl::StatusOr<std::string> ReadToken(const std::optional<std::string>& path) {
  if (!path) {
    const char* token = std::getenv("SPARSEOPS_TOKEN");
    return token == nullptr ? "" : token;
  }
  ASSIGN_OR_RETURN(const std::string text, Within("--token-file", ReadText(*path)));
  const std::vector<std::string> words = Split(text, " \t\r\n");
  if (words.size() == 1) return words[0];
  return Invalid("--token-file: ", Quoted(*path), " must hold one token and nothing else");
}

}  // namespace

std::vector<GlobalFlag> BindGlobalFlags(GlobalFlags& global) {
  // Some variables have CLIENT in their names because the server reads the shorter name.
  return {
      {{"--address", StoreText(global.address), "A[,B...]",
        Cat("HOST:PORT or unix:PATH; a list means shards. Default: ", global.address)},
       "SPARSEOPS_ADDRESS"},
      {{"--timeout", StoreNumber<double>(global.timeout, 1e-3, 1e6), "SECONDS",
        "For each call. Default: 60"},
       "SPARSEOPS_TIMEOUT"},
      {{"--token-file", StoreText(global.token_file), "FILE",
        "Holds the token. Default: the token in $SPARSEOPS_TOKEN"},
       "SPARSEOPS_CLIENT_TOKEN_FILE"},
      {{"--tls", StoreSwitch(global.tls), "", "Use TLS, as each of the next four implies"},
       "SPARSEOPS_TLS"},
      {{"--tls-ca", StoreText(global.tls_ca), "FILE",
        "Who signed the server's certificate. Default: the system's roots"},
       "SPARSEOPS_TLS_CA"},
      {{"--tls-cert", StoreText(global.tls_cert), "FILE", "This client's certificate"},
       "SPARSEOPS_CLIENT_TLS_CERT"},
      {{"--tls-key", StoreText(global.tls_key), "FILE", "Its private key"},
       "SPARSEOPS_CLIENT_TLS_KEY"},
      {{"--tls-server-name", StoreText(global.tls_server_name), "NAME",
        "Expected in the server's certificate. Default: its host"},
       "SPARSEOPS_TLS_SERVER_NAME"},
      {{"--insecure", StoreSwitch(global.insecure), "",
        "Let the token leave this machine without TLS"},
       "SPARSEOPS_CLIENT_INSECURE"},
      {{"--shared-memory", StoreSwitch(global.shared_memory), "",
        "Pass large tensors in shared memory, to servers on this host"},
       "SPARSEOPS_SHARED_MEMORY"},
      {{"--json", StoreSwitch(global.json), "", "Print the result as JSON"}},
  };
}

absl::StatusOr<client::ClientOptions> ClientOptionsOf(const GlobalFlags& global) {
  client::ClientOptions options = {.timeout = std::chrono::duration<double>(global.timeout),
                                   .interrupted = Interrupted,
                                   .insecure = global.insecure,
                                   .shared_memory = global.shared_memory};
  ASSIGN_OR_RETURN(options.token, ReadToken(global.token_file));
  if (global.tls || global.tls_ca || global.tls_cert || global.tls_key || global.tls_server_name) {
    options.tls = {.ca = global.tls_ca.value_or(""),
                   .cert = global.tls_cert.value_or(""),
                   .key = global.tls_key.value_or(""),
                   .server_name = global.tls_server_name.value_or("")};
  }
  return options;
}

absl::StatusOr<client::Client> Connect(const GlobalFlags& global) {
  ASSIGN_OR_RETURN(client::ClientOptions options, ClientOptionsOf(global));
  return client::Client::Connect(global.address, std::move(options));
}

std::vector<std::string> ShardAddresses(const GlobalFlags& global) {
  // In gRPC's own lists, the commas separate the addresses of one server.
  const bool is_grpc_list =
      global.address.starts_with("ipv4:") || global.address.starts_with("ipv6:");
  std::vector<std::string> addresses =
      is_grpc_list ? std::vector{global.address} : Split(global.address, ",");
  for (std::string& address : addresses) address = std::string(Trim(address));
  return addresses;
}

}  // namespace sparseops::cli
