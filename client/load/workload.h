// What a load test sends.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sparseops/types.h"

namespace sparseops::load {

enum class CallKind : uint8_t { kLookup, kUpdate, kTrain };  // the last is a lookup, then an update
inline constexpr std::string_view kCallKindNames[] = {"lookup", "update", "train"};

struct Workload {
  struct Table {
    std::string name;  // a preset's are named when they are made
    int64_t dim = 0;
    int64_t rows = 0;           // how many different keys are drawn
    int64_t bag = 1;            // keys a sample
    std::vector<int64_t> keys;  // those keys; when empty, 0 to rows - 1
  };

  int64_t KeysPerCall() const;
  int64_t SumOfDims() const;

  std::string preset;  // empty for a server's own tables
  std::vector<Table> tables;
  int64_t batch = 1;
  bool pooled = true;  // else there is one table, and a row for each key
  double alpha = 0;    // of the keys' power law; 0 is uniform
  double updates = 0;  // the share of calls that change the tables
  CallKind update_kind = CallKind::kUpdate;
  // For a preset's tables:
  std::string dtype = "float32";
  client::Optimizer optimizer = {"adagrad", {{"lr", 0.05}}};
};

inline constexpr double kDlrmAlpha = 1.05;

std::vector<Workload> Presets();

// Refuses a workload whose calls in flight would take too much of the client's memory.
absl::Status CheckSize(const Workload& workload, int concurrency);

}  // namespace sparseops::load
