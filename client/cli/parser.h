#pragma once

#include <span>

#include "client/cli/command.h"

namespace sparseops::cli {

struct Invocation {
  const Command* command = nullptr;  // null when help or the version has been printed instead
  Arguments arguments;
};

// Every command takes the `shared` flags, before or after its name.
absl::StatusOr<Invocation> ParseCommandLine(std::span<char* const> words,
                                            std::span<const Command> commands,
                                            std::span<const Parameter> shared);

}  // namespace sparseops::cli
