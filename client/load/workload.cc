#include "client/load/workload.h"

#include "kernels/base/status.h"

namespace sparseops::load {
namespace {

Workload Rank(std::string name, int64_t batch) {
  const Workload::Table table = {.dim = 64, .rows = 200'000, .bag = 8};
  return {.preset = std::move(name), .tables = {26, table}, .batch = batch};
}

Workload Train() {
  Workload train = Rank("train-128", 128);
  train.updates = 1;
  train.update_kind = CallKind::kTrain;
  return train;
}

Workload FtrlPush() {
  return {.preset = "ftrl-push",
          .tables = {{.dim = 16, .rows = 1 << 20}},
          .batch = 16'384,
          .pooled = false,
          .updates = 1,
          .optimizer = {"ftrl", {{"lr", 0.05}, {"l1", 0.01}, {"l2", 0.01}}}};
}

// These are the tables of MLPerf's DLRM-v2, with the largest capped at a million rows.
Workload Dlrm() {
  constexpr int64_t kCap = 1'000'000;
  constexpr std::pair<int64_t, int64_t> kRowsAndBags[] = {
      {kCap, 3},  {39060, 2},   {17295, 1}, {7424, 2}, {20265, 6},  {3, 1},     {7122, 1},
      {1543, 1},  {63, 1},      {kCap, 7},  {kCap, 3}, {405282, 8}, {10, 1},    {2209, 6},
      {11938, 9}, {155, 5},     {4, 1},     {976, 1},  {14, 1},     {kCap, 12}, {kCap, 100},
      {kCap, 27}, {590152, 10}, {12973, 3}, {108, 1},  {36, 1}};
  Workload dlrm = {.preset = "dlrm-v2", .batch = 270, .alpha = kDlrmAlpha};
  for (const auto& [rows, bag] : kRowsAndBags) {
    dlrm.tables.push_back({.dim = 128, .rows = rows, .bag = bag});
  }
  return dlrm;
}

}  // namespace

int64_t Workload::KeysPerCall() const {
  int64_t keys = 0;
  for (const Table& table : tables) keys += batch * table.bag;
  return keys;
}

int64_t Workload::SumOfDims() const {
  int64_t dims = 0;
  for (const Table& table : tables) dims += table.dim;
  return dims;
}

std::vector<Workload> Presets() {
  return {Rank("rank-1", 1), Rank("rank-128", 128), FtrlPush(), Train(), Dlrm()};
}

absl::Status CheckSize(const Workload& workload, int concurrency) {
  constexpr int64_t kMaxBytes = int64_t{2} << 30;
  const int64_t bytes = workload.KeysPerCall() * sizeof(int64_t) +
                        workload.batch * workload.SumOfDims() * sizeof(float);
  if (bytes <= kMaxBytes / concurrency) return absl::OkStatus();
  return Invalid(concurrency, " calls of ", bytes, " bytes each would pass the limit of 2 GiB in ",
                 "flight; lower --concurrency, --batch or --bag");
}

}  // namespace sparseops::load
