// The `sparseops` program. docs/cli.md describes its commands and exit codes.
#include <clocale>
#include <csignal>

#include "client/cli/parser.h"
#include "client/cli/terminal.h"

namespace sparseops::cli {
namespace {

int ExitCodeOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kOk:
      return 0;
    case absl::StatusCode::kInvalidArgument:
      return 2;
    case absl::StatusCode::kNotFound:
      return 3;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDeadlineExceeded:
      return 4;
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return 5;
    default:
      return 1;
  }
}

std::string Advice(const absl::Status& status) {
  if (absl::IsUnauthenticated(status)) return "; give a token in --token-file or SPARSEOPS_TOKEN";
  if (absl::IsUnavailable(status)) return "; is the server up, and are --address and --tls right?";
  return "";
}

absl::Status Run(std::span<char* const> words) {
  const Command commands[] = {StatusCommand(),  TablesCommand(),  CreateCommand(), AlterCommand(),
                              RenameCommand(),  DropCommand(),    ImportCommand(), ExportCommand(),
                              ReshardCommand(), RestoreCommand(), LookupCommand(), OpsCommand(),
                              CallCommand(),    LoadCommand()};
  GlobalFlags global;
  ASSIGN_OR_RETURN(const Command* command,
                   ParseCommandLine(words, commands, BindGlobalFlags(global)));
  return command == nullptr ? absl::OkStatus() : command->run(global);
}

int Main(std::span<char* const> words) {
  std::setlocale(LC_CTYPE, "C.UTF-8");  // so that wcwidth knows the widths of characters
  CatchSignals();
  client::TuneProcess();
  const absl::Status status = Run(words);
  if (const int signal = CaughtSignal()) {
    // Dying of the signal tells a shell to stop its script too. A container's process 1 survives
    // the signal, so it exits with the code that a shell would show.
    std::signal(signal, SIG_DFL);
    std::raise(signal);
    return 128 + signal;
  }
  if (!status.ok()) PrintError(Cat(status.message(), Advice(status)));
  return ExitCodeOf(status.code());
}

}  // namespace
}  // namespace sparseops::cli

int main(int argc, char** argv) { return sparseops::cli::Main({argv + 1, argv + argc}); }
