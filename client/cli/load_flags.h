// From the flags of `sparseops load` to what it will send.
#pragma once

#include <optional>
#include <vector>

#include "client/cli/command.h"
#include "client/load/step.h"
#include "client/load/workload.h"
#include "sparseops/client.h"

namespace sparseops::cli {

std::vector<Parameter> LoadFlags();

struct LoadPlan {
  std::vector<load::StepPlan> steps;   // for a search, the closed loop that it starts from
  std::optional<load::Nanos> max_p99;  // asks for a search
};

absl::StatusOr<LoadPlan> ReadLoadPlan(const Arguments& arguments);

// Asks the server about its own tables, if those are named. Changes nothing.
absl::StatusOr<load::Workload> ReadWorkload(const Arguments& arguments,
                                            const client::Client& client);

}  // namespace sparseops::cli
