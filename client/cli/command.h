// What a command is, and the list of them.
#pragma once

#include <string>
#include <vector>

#include "client/cli/arguments.h"

namespace sparseops::cli {

// A flag such as "--dim", or a positional argument such as "NAME".
struct Parameter {
  enum class Count : uint8_t { kOptional, kRequired, kAny, kSome };

  std::string name;
  std::string value;  // what help calls a flag's value; empty for a switch
  std::string help;
  Count count = Count::kOptional;
  std::string variable;  // of the environment, read when the flag is absent
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Parameter> parameters;
  std::string examples;
  absl::Status (*run)(const Arguments&) = nullptr;
};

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
