#include "server/flags.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/flags/cli11.h"
#include "kernels/base/environment.h"
#include "kernels/base/machine.h"
#include "kernels/base/numbers.h"
#include "kernels/base/text.h"
#include "server/config.h"
#include "server/transport/call_memory.h"

namespace sparseops {
namespace {

// Makes CLI11 read the --config file with a real TOML parser, since its own knows only a subset.
class TomlConfig final : public CLI::ConfigTOML {
 public:
  explicit TomlConfig(const CLI::App& app) : app_(app) {}

 private:
  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    const auto entries = ReadConfig(input);
    if (!entries.ok()) throw CLI::ConfigError(Cat("--config: ", entries.status().message()));
    std::vector<CLI::ConfigItem> items;
    for (const auto& [flag, values] : *entries) {
      if (app_.get_option_no_throw("--" + flag) == nullptr) {
        throw CLI::ConfigError(Cat("--config: ", Quoted(flag), " is not a flag"));
      }
      if (!values.empty()) items.push_back({.name = flag, .inputs = values});
    }
    return items;
  }

  const CLI::App& app_;
};

// CLI11 would take the next word for the value, as in "--data-dir=$UNSET --insecure".
void CheckNoEmptyValue(std::span<char* const> words) {
  for (const std::string_view word : words) {
    if (!word.starts_with("--") || word.find('=') != word.size() - 1) continue;
    throw CLI::ValidationError(std::string(word.substr(0, word.size() - 1)), "the value is empty");
  }
}

absl::StatusOr<Shard> ParseShard(std::string_view name, const std::string& text) {
  constexpr int64_t kMaxShards = 4096;
  const std::vector<std::string> parts = absl::StrSplit(text, '/');
  if (parts.size() == 2) {
    const Shard shard = {ToNumber<int64_t>(parts[0]).value_or(-1),
                         ToNumber<int64_t>(parts[1]).value_or(-1)};
    if (shard.index >= 0 && shard.index < shard.count && shard.count <= kMaxShards) return shard;
  }
  return Invalid(name, ": ", Quoted(text), " is not I/N with 0 <= I < N <= ", kMaxShards);
}

void AddSecurityFlags(CLI::App& app, SecurityOptions& security) {
  // An empty path, as from a shell variable that is not set, must not turn protection off.
  const auto add_file = [&app](const char* flag, std::string& path, const char* help) {
    return app.add_option(flag, path, help)->type_name("FILE")->check([](const std::string& text) {
      return text.empty() ? "the path is empty" : "";
    });
  };
  CLI::Option* cert =
      add_file("--tls-cert", security.tls.cert, "The server's PEM certificate chain");
  cert->needs(add_file("--tls-key", security.tls.key, "Its PEM private key")->needs(cert));
  add_file("--tls-client-ca", security.tls.client_ca, "Admit only clients that it has certified")
      ->needs(cert);
  add_file("--token-file", security.token_file, "Lines of: read|write|admin TOKEN");
  app.add_flag("--insecure", security.insecure,
               "Allow listening beyond loopback without protection");
}

// Lets each flag be given as a variable too, such as SPARSEOPS_DATA_DIR. Returns their names.
std::vector<std::string> AddVariables(CLI::App& app) {
  std::vector<std::string> variables;
  for (CLI::Option* option : app.get_options()) {
    if (option == app.get_help_ptr()) continue;
    const std::string name = absl::StrReplaceAll(option->get_single_name(), {{"-", "_"}});
    option->envname(variables.emplace_back(kVariablePrefix + absl::AsciiStrToUpper(name)));
  }
  return variables;
}

void ThrowIfError(const absl::Status& status) {
  if (!status.ok()) throw CLI::ValidationError(Cat(status.message()));
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  const MachineShare machine = FindMachineShare();
  Flags flags;
  EngineOptions& engine = flags.engine;
  ServerOptions& server = flags.server;
  engine.threads = machine.cpus;
  server.memory_limit = machine.memory / 10 * 9;  // the rest is for the kernel's caches and sockets

  CLI::App app("Serves and trains embedding tables, and runs sparse ops, over gRPC.",
               "sparseops-server");
  absl::Status value_error;
  const auto add = [&](const Flag& flag) { return AddFlag(app, flag, value_error); };
  app.add_option("--listen", server.listen, "HOST:PORT or unix:PATH; port 0 picks one. Repeatable")
      ->type_name("ADDR")
      ->delimiter(',')
      ->capture_default_str();
  std::string data_dir = "./sparseops-data";
  bool ephemeral = false;
  const CLI::Option* data_dir_option =
      app.add_option("--data-dir", data_dir, "Where acknowledged changes are kept")
          ->type_name("DIR")
          ->capture_default_str();
  add({"--snapshot-after", StoreParsed(engine.snapshot_after, ParseSize, 1 << 10, INT64_MAX),
       "SIZE", "Bytes of log between snapshots. Default: follows the size of the tables"});
  app.add_flag("--ephemeral", ephemeral, "Keep nothing on disk");
  add({"--shard", StoreParsed(engine.shard, ParseShard), "I/N",
       "This server's share of the keys. Default: 0/1"});
  app.add_option("--load", flags.preload, "Serve a checkpoint as read-only tables. Repeatable")
      ->type_name("[NAME=]FILE[:TENSOR]");
  app.add_option("--device", engine.device.name, "auto, cpu, cuda or cuda:N")
      ->capture_default_str();
  add({"--threads", StoreNumber<int>(engine.threads, 1, 1024), "N",
       "Default: from the cgroup and the affinity mask"});
  add({"--memory-limit", StoreParsed(server.memory_limit, ParseSize, 0, INT64_MAX), "SIZE",
       "Default: 90% of the cgroup or machine"});
  add({"--device-memory-limit", StoreParsed(engine.device.memory_limit, ParseSize, 0, INT64_MAX),
       "SIZE", "Default: most of the GPU's free memory"});
  add({"--max-message-size", StoreParsed(engine.max_message_bytes, ParseSize, 1 << 10, 2000 << 20),
       "SIZE", "Default: 256MiB"});
  add({"--max-queue", StoreNumber<int>(server.max_queue, 1, 1'000'000), "N",
       "Calls of one kind that may wait for a thread"})
      ->default_str(Cat(server.max_queue));
  add({"--max-streams", StoreNumber<int>(server.max_streams, 1, 1'000'000), "N",
       "Open streams of one method"})
      ->default_str(Cat(server.max_streams));
  add({"--max-connection-age", StoreNumber<double>(server.max_connection_age, 0, 1e6), "SECONDS",
       "Ask clients to reconnect after this time. Default: never"});
  app.add_flag("--allow-shared-memory", server.allow_shared_memory,
               "Let clients on this host pass tensors in shared memory");
  AddSecurityFlags(app, server.security);
  app.add_option("--metrics-listen", flags.metrics_listen,
                 "Serve /metrics, /healthz and /readyz over HTTP")
      ->type_name("HOST:PORT");
  std::string log_format = "text";
  app.add_option("--log-format", log_format, "For standard error")
      ->capture_default_str()
      ->check(CLI::IsMember({"text", "json"}));
  // CLI11 reads the file before the environment, so it would never see this variable.
  const char* config = std::getenv("SPARSEOPS_CONFIG");
  app.set_config("--config", config != nullptr ? config : "", "A TOML file of flags",
                 /*config_required=*/config != nullptr && *config != '\0');
  app.config_formatter(std::make_shared<TomlConfig>(app));
  app.allow_config_extras(CLI::config_extras_mode::error);
  const std::vector<std::string> variables = AddVariables(app);
  app.set_version_flag("--version", SPARSEOPS_VERSION);
  app.failure_message([](const CLI::App* /*app*/, const CLI::Error& error) {
    return Printable(error.what()) + "\nRun with --help for more information.\n";
  });

  try {
    CheckNoEmptyValue({argv + 1, argv + argc});
    app.parse(argc, argv);
    ThrowIfError(value_error);
    const absl::StatusOr<std::vector<std::string>> unknown = UnknownVariables(variables);
    ThrowIfError(unknown.status());
    flags.unknown_variables = *unknown;
    // CLI11 ignores an empty variable, which for these would silently turn protection off.
    for (const char* name :
         {"SPARSEOPS_TLS_CERT", "SPARSEOPS_TLS_CLIENT_CA", "SPARSEOPS_TOKEN_FILE"}) {
      const char* value = std::getenv(name);
      if (value != nullptr && *value == '\0') throw CLI::ValidationError(name, "the path is empty");
    }
    if (server.memory_limit < MemoryShares::kLeastLimit) {
      throw CLI::ValidationError("--memory-limit",
                                 Cat("it is ", server.memory_limit, " bytes, but the server needs ",
                                     MemoryShares::kLeastLimit >> 20, " MiB or more"));
    }
    if (ephemeral && data_dir_option->count() > 0) {
      throw CLI::ExcludesError("--ephemeral", "--data-dir");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!ephemeral) engine.data_dir = data_dir;
  if (log_format == "json") flags.log_format = LogFormat::kJson;
  engine.memory_limit = MemoryShares(server.memory_limit).tables;
  server.threads = engine.threads;
  server.max_message_bytes = engine.max_message_bytes;
  return flags;
}

}  // namespace sparseops
