#pragma once

#include <string>
#include <variant>
#include <vector>

#include "server/engine/engine.h"
#include "server/monitoring/log.h"
#include "server/server.h"

namespace sparseops {

struct Flags {
  EngineOptions engine;
  ServerOptions server;
  std::vector<std::string> load;
  std::string metrics_listen;
  LogFormat log_format = LogFormat::kText;
  std::vector<std::string> unknown_variables;  // of the environment, for the log to name
};

// The flags from the command line, `--config` and the environment, in that order of precedence.
// After printing help or an error, gives the exit code instead.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace sparseops
