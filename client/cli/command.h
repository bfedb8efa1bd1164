// The commands of the `sparseops` program. Each has a typed field for each of its flags, a
// function that runs it, and a function below that binds the two together.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/cli/global_flags.h"
#include "common/flags/flag.h"

namespace sparseops::cli {

// A command is parsed and run once, on the main thread. `run` owns the fields that the flags fill.
struct Command {
  using Runner = std::function<absl::Status(const GlobalFlags&)>;

  std::string name;
  std::string summary;
  std::vector<Flag> flags;
  std::string examples;
  Runner run;
};

template <typename Flags>
Command::Runner RunWith(absl::Status (*run)(const GlobalFlags&, const Flags&),
                        const std::shared_ptr<Flags>& flags) {
  return [run, flags](const GlobalFlags& global) { return run(global, *flags); };
}

Command StatusCommand();
Command TablesCommand();
Command CreateCommand();
Command AlterCommand();
Command RenameCommand();
Command DropCommand();
Command ImportCommand();
Command ExportCommand();
Command ReshardCommand();
Command RestoreCommand();
Command LookupCommand();
Command OpsCommand();
Command CallCommand();
Command LoadCommand();

}  // namespace sparseops::cli
