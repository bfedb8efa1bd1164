// Parses the flags of sparseops-server. docs/server.md describes them.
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
  std::vector<std::string> preload;  // the files given to --load
  std::string metrics_listen;
  LogFormat log_format = LogFormat::kText;
  std::vector<std::string> unknown_variables;  // SPARSEOPS_* variables that are not ours, to log
};

// Reads each flag from the command line, or else from the --config file, or else from the
// environment. If it has printed the help or an error, it returns the exit code instead.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace sparseops
