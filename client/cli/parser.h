#pragma once

#include <span>

#include "client/cli/command.h"

namespace sparseops::cli {

// Parses the words after the program's name, stores the values of the flags, and returns the chosen
// command. The global flags may come before or after the command's name, or from the environment.
// Returns null if it has printed the help or the version instead.
absl::StatusOr<const Command*> ParseCommandLine(std::span<char* const> words,
                                                std::span<const Command> commands,
                                                std::span<const GlobalFlag> global_flags);

}  // namespace sparseops::cli
