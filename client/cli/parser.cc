// This is the program's only file that includes CLI11, which is slow to compile.
#include "client/cli/parser.h"

#include "client/cli/text.h"
#include "common/flags/cli11.h"
#include "kernels/base/environment.h"

namespace sparseops::cli {
namespace {

// CLI11 gives some words a special meaning. It would read a table named "[a,b]" as the tables a and
// b, and take the word after "--flag=" for its value. Appending a NUL, which no real word can
// contain, prevents that.
std::string Escape(std::string word) {
  if (word.ends_with(']') || word.ends_with('=') || word == "{}" || word == "++") word += '\0';
  return word;
}

std::string Unescape(std::string value) {
  std::erase(value, '\0');
  return value;
}

// Sets the global flags that were not given from their environment variables.
absl::Status ReadVariables(const CLI::App& app, std::span<const GlobalFlag> global_flags) {
  std::vector<std::string> known = {"SPARSEOPS_TOKEN"};
  for (const auto& [flag, variable] : global_flags) {
    const char* value = std::getenv(known.emplace_back(variable).c_str());
    if (value == nullptr || *value == '\0' || app.count(flag.name) > 0) continue;
    RETURN_IF_ERROR(flag.set(flag.is_switch() ? variable : flag.name, value));
  }
  return UnknownVariables(known).status();
}

}  // namespace

absl::StatusOr<const Command*> ParseCommandLine(std::span<char* const> words,
                                                std::span<const Command> commands,
                                                std::span<const GlobalFlag> global_flags) {
  absl::Status value_error;
  CLI::App app("Manages, queries and load-tests a sparseops server.", "sparseops");
  app.get_formatter()->column_width(28);
  app.set_version_flag("--version", SPARSEOPS_VERSION);
  app.require_subcommand(0, 1)->fallthrough();
  for (const auto& [flag, variable] : global_flags) {
    CLI::Option* option = AddFlag(app, flag, value_error)->transform(Unescape);
    if (!variable.empty()) option->description(Cat(flag.help, " [$", variable, "]"));
  }
  std::vector<std::string> names;
  for (const Command& command : commands) {
    names.push_back(command.name);
    CLI::App* sub = app.add_subcommand(command.name, command.summary)->group("Commands");
    sub->footer(Cat("Examples:\n", command.examples,
                    "\n\nSee `sparseops --help` for --json and the connection flags."));
    for (const Flag& flag : command.flags) AddFlag(*sub, flag, value_error)->transform(Unescape);
  }

  std::vector<std::string> reversed(words.size());  // CLI11 expects the last word first
  std::ranges::transform(words, reversed.rbegin(), Escape);
  std::optional<std::string> usage_error;
  try {
    app.parse(reversed);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    usage_error = error.what();
  }

  if (app.get_subcommands().empty()) {
    return Invalid(usage_error.value_or("name a command"), "; the commands are ", Join(names),
                   "; see `sparseops --help`");
  }
  const std::string name = app.get_subcommands()[0]->get_name();
  if (usage_error) return Invalid(*usage_error, "; see `sparseops ", name, " --help`");
  RETURN_IF_ERROR(ReadVariables(app, global_flags));
  RETURN_IF_ERROR(value_error);
  return &*std::ranges::find(commands, name, &Command::name);
}

}  // namespace sparseops::cli
