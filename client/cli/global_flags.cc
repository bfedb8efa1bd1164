#include "client/cli/global_flags.h"

#include <cstdlib>

#include "client/cli/files.h"
#include "client/cli/terminal.h"
#include "client/cpp/internal/addresses.h"

namespace sparseops::cli {
namespace {

constexpr char kDefaultAddress[] = "127.0.0.1:50051";

absl::StatusOr<std::string> ReadToken(const Arguments& arguments) {
  if (!arguments.Has("--token-file")) {
    const char* token = std::getenv("SPARSEOPS_TOKEN");
    return token == nullptr ? "" : token;
  }
  const std::string path = arguments.Text("--token-file");
  ASSIGN_OR_RETURN(const std::string text, Within("--token-file", ReadText(path)));
  const std::vector<std::string> words = Split(text, " \t\r\n");
  if (words.size() == 1) return words[0];
  return Invalid("--token-file: ", Quoted(path), " must hold one token and nothing else");
}

std::optional<client::TlsOptions> ReadTls(const Arguments& arguments) {
  for (const char* flag : {"--tls", "--tls-ca", "--tls-cert", "--tls-key", "--tls-server-name"}) {
    if (!arguments.Has(flag)) continue;
    return client::TlsOptions{.ca = arguments.Text("--tls-ca"),
                              .cert = arguments.Text("--tls-cert"),
                              .key = arguments.Text("--tls-key"),
                              .server_name = arguments.Text("--tls-server-name")};
  }
  return std::nullopt;
}

}  // namespace

std::vector<Parameter> ConnectionFlags() {
  constexpr auto kOptional = Parameter::Count::kOptional;
  // Those with CLIENT in their names would otherwise be the server's variables.
  return {
      {"--address", "A[,B...]",
       Cat("HOST:PORT or unix:PATH; a list means shards. Default: ", kDefaultAddress), kOptional,
       "SPARSEOPS_ADDRESS"},
      {"--timeout", "SECONDS", "For each call. Default: 60", kOptional, "SPARSEOPS_TIMEOUT"},
      {"--token-file", "FILE", "Holds the token. Default: the token in $SPARSEOPS_TOKEN", kOptional,
       "SPARSEOPS_CLIENT_TOKEN_FILE"},
      {"--tls", "", "Use TLS, as each of the next four implies", kOptional, "SPARSEOPS_TLS"},
      {"--tls-ca", "FILE", "Who signed the server's certificate. Default: the system's roots",
       kOptional, "SPARSEOPS_TLS_CA"},
      {"--tls-cert", "FILE", "This client's certificate", kOptional, "SPARSEOPS_CLIENT_TLS_CERT"},
      {"--tls-key", "FILE", "Its private key", kOptional, "SPARSEOPS_CLIENT_TLS_KEY"},
      {"--tls-server-name", "NAME", "Expected in the server's certificate. Default: its host",
       kOptional, "SPARSEOPS_TLS_SERVER_NAME"},
      {"--insecure", "", "Let the token leave this machine without TLS", kOptional,
       "SPARSEOPS_CLIENT_INSECURE"},
      {"--shared-memory", "", "Pass large tensors in shared memory, to servers on this host",
       kOptional, "SPARSEOPS_SHARED_MEMORY"},
  };
}

absl::StatusOr<Destination> ReadDestination(const Arguments& arguments) {
  Destination destination;
  ASSIGN_OR_RETURN(destination.addresses,
                   client::SplitShards(arguments.Text("--address", kDefaultAddress)));
  double timeout = 60;
  RETURN_IF_ERROR(arguments.Read("--timeout", timeout, 1e-3, 1e6));
  client::ClientOptions& options = destination.options;
  options.timeout = std::chrono::duration<double>(timeout);
  options.interrupted = Interrupted;
  ASSIGN_OR_RETURN(options.token, ReadToken(arguments));
  options.tls = ReadTls(arguments);
  options.insecure = arguments.Has("--insecure");
  options.shared_memory = arguments.Has("--shared-memory");
  return destination;
}

absl::StatusOr<client::Client> Connect(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Destination destination, ReadDestination(arguments));
  return destination.Connect();
}

}  // namespace sparseops::cli
