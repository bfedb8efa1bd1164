#pragma once

#include <string>

#include "sparseops/types.h"

namespace sparseops::client {

// Keeps one line on stderr up to date, and erases it when destroyed. Null unless stderr is a
// terminal.
Progress ProgressOnTerminal(const std::string& label);

}  // namespace sparseops::client
