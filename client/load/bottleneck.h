// Telling when a step measured the load generator and not the server.
#pragma once

#include <optional>
#include <string>

#include "client/load/step.h"

namespace sparseops::load {

// Why the client limited the step, if it did.
std::optional<std::string> ClientBottleneck(const StepResult& step);

// Whether many of an open loop's calls waited for a free caller. Either the server is saturated or
// the concurrency is too low, which look the same from here.
bool RanOutOfCallers(const StepResult& step);

}  // namespace sparseops::load
