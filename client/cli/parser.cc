// The one file that includes CLI11, which is slow to compile.
#include "client/cli/parser.h"

#include <CLI/CLI.hpp>

#include "client/cli/text.h"
#include "kernels/base/environment.h"

namespace sparseops::cli {
namespace {

using Count = Parameter::Count;

void Declare(CLI::App& app, const Parameter& parameter) {
  const std::string help =
      parameter.help + (parameter.variable.empty() ? "" : Cat(" [$", parameter.variable, "]"));
  if (parameter.name.starts_with("--") && parameter.value.empty()) {
    app.add_flag(parameter.name)->description(help);
    return;
  }
  CLI::Option* option = app.add_option(parameter.name)->description(help);
  option->type_name(parameter.value);
  option->required(parameter.count == Count::kRequired || parameter.count == Count::kSome);
  if (parameter.count != Count::kAny && parameter.count != Count::kSome) return;
  option->take_all();
  if (option->get_positional()) option->expected(1, -1)->allow_extra_args();
}

absl::Status Collect(const CLI::App& app, const Parameter& parameter, Arguments& arguments) {
  std::vector<std::string> values = app.get_option(parameter.name)->results();
  for (std::string& value : values) std::erase(value, '\0');
  std::string source = parameter.name;
  if (values.empty() && !parameter.variable.empty()) {
    const char* inherited = std::getenv(parameter.variable.c_str());
    if (inherited != nullptr && *inherited != '\0') values = {inherited};
    source = parameter.variable;
  }
  if (values.empty()) return absl::OkStatus();
  if (parameter.name.starts_with("--") && parameter.value.empty()) {
    constexpr std::string_view kOffAndOn[] = {"false", "true", "0", "1"};
    ASSIGN_OR_RETURN(const size_t choice, ParseChoice(source, values.back(), kOffAndOn));
    if (choice % 2 == 0) return absl::OkStatus();
  }
  arguments.Set(parameter.name, std::move(values));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Invocation> ParseCommandLine(std::span<char* const> words,
                                            std::span<const Command> commands,
                                            std::span<const Parameter> shared) {
  CLI::App app("Manages, queries and load-tests a sparseops server.", "sparseops");
  app.get_formatter()->column_width(28);
  app.set_version_flag("--version", SPARSEOPS_VERSION);
  app.require_subcommand(0, 1)->fallthrough();
  for (const Parameter& parameter : shared) Declare(app, parameter);
  for (const Command& command : commands) {
    CLI::App* sub = app.add_subcommand(command.name, command.summary)->group("Commands");
    sub->footer(Cat("Examples:\n", command.examples,
                    "\n\nSee `sparseops --help` for --json and the connection flags."));
    for (const Parameter& parameter : command.parameters) Declare(*sub, parameter);
  }

  // CLI11 takes the words last first, and would read a table named "[a,b]" as the tables a and b.
  // It would also take the word after "--flag=" for its value.
  // A final NUL, which no word can hold, stops both.
  std::vector<std::string> reversed(words.rbegin(), words.rend());
  for (std::string& word : reversed) {
    if (word.ends_with(']') || word.ends_with('=') || word == "{}" || word == "++") word += '\0';
  }
  std::string problem = "name a command";
  try {
    app.parse(reversed);
    if (!app.get_subcommands().empty()) problem.clear();
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return Invocation();
  } catch (const CLI::ParseError& error) {
    problem = error.what();
  }

  if (app.get_subcommands().empty()) {
    std::vector<std::string> names;
    for (const Command& command : commands) names.push_back(command.name);
    return Invalid(problem, "; the commands are ", Join(names), "; see `sparseops --help`");
  }
  const CLI::App& chosen = *app.get_subcommands()[0];
  if (!problem.empty()) return Invalid(problem, "; see `sparseops ", chosen.get_name(), " --help`");

  Invocation invocation = {&*std::ranges::find(commands, chosen.get_name(), &Command::name)};
  std::vector<std::string> variables = {"SPARSEOPS_TOKEN"};
  for (const Parameter& parameter : shared) {
    RETURN_IF_ERROR(Collect(app, parameter, invocation.arguments));
    variables.push_back(parameter.variable);
  }
  RETURN_IF_ERROR(UnknownVariables(variables).status());
  for (const Parameter& parameter : invocation.command->parameters) {
    RETURN_IF_ERROR(Collect(chosen, parameter, invocation.arguments));
  }
  return invocation;
}

}  // namespace sparseops::cli
