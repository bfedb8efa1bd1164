// The flags of `sparseops load`, and the steps and the workload that they ask for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/load/step.h"
#include "client/load/workload.h"
#include "common/flags/flag.h"
#include "sparseops/client.h"

namespace sparseops::cli {

struct LoadFlags {
  std::optional<size_t> preset;  // an index into load::Presets()
  std::vector<std::string> tables;
  bool all_tables = false;
  std::vector<int> concurrencies;
  std::vector<double> rates;
  std::optional<double> max_p99_ms;
  double duration = 5;
  double warmup = 1;
  std::optional<int64_t> batch, bag, max_rows;
  std::optional<bool> power_law;
  std::optional<double> alpha, updates;
  bool allow_updates = false;
  std::optional<std::string> dtype, html;
  uint64_t seed = 0;
};

std::vector<Flag> BindLoadFlags(LoadFlags& flags);

struct LoadPlan {
  std::vector<load::StepPlan> steps;   // a search has only the closed loop that it starts from
  std::optional<load::Nanos> max_p99;  // the target, if this is a search for the highest rate
};

absl::StatusOr<LoadPlan> MakeLoadPlan(const LoadFlags& flags);

// If the flags name the server's own tables, this asks the server about them. It changes nothing.
absl::StatusOr<load::Workload> MakeWorkload(const LoadFlags& flags, const client::Client& client);

}  // namespace sparseops::cli
