// Detects steps that measured the limits of the load generator and not those of the server.
#pragma once

#include <optional>
#include <string>

#include "client/load/step.h"

namespace sparseops::load {

// If the client limited the step, returns the reason and advice, as a clause for the user.
std::optional<std::string> ClientBottleneck(const StepResult& step);

// Whether many of an open loop's calls waited for a free caller. Either the server is saturated or
// the concurrency is too low, which look the same from here.
bool RanOutOfCallers(const StepResult& step);

}  // namespace sparseops::load
