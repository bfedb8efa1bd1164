#include "server/flags.h"

#include <CLI/CLI.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "server/config.h"
#include "server/engine/machine.h"

namespace sparseops {
namespace {

class TomlConfig final : public CLI::ConfigTOML {
  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    const absl::StatusOr<std::vector<ConfigEntry>> entries = ReadConfig(input);
    if (!entries.ok()) throw CLI::ConfigError(Cat("--config: ", entries.status().message()));
    std::vector<CLI::ConfigItem> items;
    for (const auto& [flag, values] : *entries) items.push_back({.name = flag, .inputs = values});
    return items;
  }
};

Shard ParseShard(const std::string& text) {
  constexpr int64_t kMaxShards = 4096;
  const std::vector<std::string> parts = absl::StrSplit(text, '/');
  Shard shard;
  if (parts.size() == 2 && absl::SimpleAtoi(parts[0], &shard.index) &&
      absl::SimpleAtoi(parts[1], &shard.count) && shard.index >= 0 && shard.index < shard.count &&
      shard.count <= kMaxShards) {
    return shard;
  }
  throw CLI::ValidationError("--shard",
                             Cat(Quoted(text), " is not I/N with 0 <= I < N <= ", kMaxShards));
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  const MachineShare machine = FindMachineShare();
  Flags flags;
  EngineOptions& engine = flags.engine;
  ServerOptions& server = flags.server;
  engine.threads = machine.cpus;
  engine.memory_limit = machine.memory / 10 * 9;  // the rest is for what is not counted

  CLI::App app("Serves and trains embedding tables, and runs sparse ops, over gRPC.",
               "sparseops-server");
  const auto size = CLI::AsSizeValue(/*kb_is_1000=*/true).description("");
  const auto not_negative = CLI::Range(int64_t{0}, INT64_MAX).description("");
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
  app.add_flag("--ephemeral", ephemeral, "Keep nothing on disk");
  app.add_option_function<std::string>(
         "--shard", [&](const std::string& text) { engine.shard = ParseShard(text); },
         "This server's share of the keys. Default: 0/1")
      ->type_name("I/N");
  app.add_option("--load", flags.load, "Serve a checkpoint as read-only tables. Repeatable")
      ->type_name("[NAME=]FILE[:TENSOR]");
  app.add_option("--device", engine.device.name, "auto, cpu, cuda or cuda:N")
      ->capture_default_str();
  app.add_option("--threads", engine.threads, "Default: from the cgroup and the affinity mask")
      ->check(CLI::Range(1, 1024));
  app.add_option("--memory-limit", engine.memory_limit, "Default: 90% of the cgroup or machine")
      ->type_name("SIZE")
      ->transform(size)
      ->check(not_negative);
  app.add_option("--device-memory-limit", engine.device.memory_limit,
                 "Default: most of the GPU's free memory")
      ->type_name("SIZE")
      ->transform(size)
      ->check(not_negative);
  app.add_option("--max-message-size", engine.max_message_bytes, "Default: 256MiB")
      ->type_name("SIZE")
      ->transform(size)
      ->check(CLI::Range(1 << 10, 2000 << 20));
  app.add_flag("--insecure", server.insecure, "Allow listening beyond loopback without protection");
  // CLI11 reads the file before the environment.
  const char* config = std::getenv("SPARSEOPS_CONFIG");
  app.set_config("--config", config != nullptr ? config : "", "A TOML file of flags",
                 /*config_required=*/config != nullptr && *config != '\0');
  app.config_formatter(std::make_shared<TomlConfig>());
  app.allow_config_extras(CLI::config_extras_mode::error);
  for (CLI::Option* option : app.get_options()) {
    if (option == app.get_help_ptr()) continue;
    const std::string name = absl::StrReplaceAll(option->get_single_name(), {{"-", "_"}});
    option->envname("SPARSEOPS_" + absl::AsciiStrToUpper(name));
  }
  app.set_version_flag("--version", SPARSEOPS_VERSION);

  try {
    app.parse(argc, argv);
    if (ephemeral && data_dir_option->count() > 0) {
      throw CLI::ExcludesError("--ephemeral", "--data-dir");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!ephemeral) engine.data_dir = data_dir;
  server.threads = engine.threads;
  server.max_message_bytes = engine.max_message_bytes;
  return flags;
}

}  // namespace sparseops
