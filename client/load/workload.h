// Describes the calls that a load test sends.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "sparseops/types.h"

namespace sparseops::load {

// kTrain is a lookup and then an update of the same keys, which are timed as one call.
enum class CallKind : uint8_t { kLookup, kUpdate, kTrain };
inline constexpr std::string_view kCallKindNames[] = {"lookup", "update", "train"};

struct Workload {
  struct Table {
    std::string name;  // for a preset, empty until the table is created
    int64_t dim = 0;
    int64_t rows = 0;           // how many different keys are drawn
    int64_t bag = 1;            // how many keys each sample has
    std::vector<int64_t> keys;  // the keys to draw from; if empty, 0 to rows - 1
  };

  int64_t KeysPerCall() const;
  int64_t SumOfDims() const;

  std::string preset;  // its name; empty if the tables are the server's own
  std::vector<Table> tables;
  int64_t batch = 1;
  bool pooled = true;  // if false, there is one table and a row for each key
  double alpha = 0;    // the exponent of the keys' power law; 0 means uniform
  double updates = 0;  // the share of calls that change the tables
  CallKind update_kind = CallKind::kUpdate;
  // A preset's tables are created with these settings.
  std::string dtype = "float32";
  client::Optimizer optimizer = {"adagrad", {{"lr", 0.05}}};
};

// The exponent that the DLRM preset uses, and the default for a power law.
inline constexpr double kDlrmAlpha = 1.05;

std::vector<Workload> Presets();

// Refuses a workload whose calls in flight would take too much of the client's memory.
absl::Status CheckSize(const Workload& workload, int concurrency);

}  // namespace sparseops::load
