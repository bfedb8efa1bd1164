// Times the C++ client for the benchmark driver, which writes the keys to standard input.
//
// In:  the gradient; then for each turn a Turn and its calls' keys.
// Out: for each turn, the seconds that each call took and then the last lookup's result.

#include <chrono>
#include <cstdio>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "client/cpp/client.h"

namespace sparseops {
namespace {

struct Workload {
  int64_t batch = 0;
  int64_t bag = 0;  // 0 for a row for each key, without pooling
  int64_t dim = 0;
  std::vector<client::Feature> features;
};

struct Turn {
  int64_t calls;
  int64_t lookup;
  int64_t update;
};

template <typename T>
bool Receive(std::span<T> values) {
  return std::fread(values.data(), sizeof(T), values.size(), stdin) == values.size();
}

template <typename T>
void Send(std::span<T> values) {
  std::fwrite(values.data(), sizeof(T), values.size(), stdout);
  std::fflush(stdout);
}

absl::Status TakeTurns(const std::string& address, const Workload& workload) {
  ASSIGN_OR_RETURN(const auto client, client::Client::Connect(address));
  const int64_t tables = std::ssize(workload.features);
  const int64_t keys_per_call = tables * workload.batch * std::max<int64_t>(workload.bag, 1);
  client::Batch batch = {.features = workload.features};
  if (workload.bag > 0) {
    batch.lengths = Tensor::Of(std::vector<int32_t>(tables * workload.batch, workload.bag));
  }
  ASSIGN_OR_RETURN(const Tensor gradient,
                   Tensor::Allocate(DType::kFloat32, {workload.batch, tables * workload.dim}));
  if (!Receive(gradient.span<float>())) return Invalid("the gradient is cut short");

  for (Turn turn; Receive(std::span(&turn, 1));) {
    std::vector<int64_t> keys(turn.calls * keys_per_call);
    if (!Receive(std::span(keys))) return Invalid("the keys are cut short");
    std::vector<double> seconds(turn.calls);
    client::Outputs pooled;
    for (int64_t call = 0; call < turn.calls; ++call) {
      const auto start = std::chrono::steady_clock::now();
      batch.keys = Tensor::View(DType::kInt64, {keys_per_call}, &keys[call * keys_per_call]);
      if (turn.lookup) {
        ASSIGN_OR_RETURN(pooled, client.Lookup(batch));
      }
      if (turn.update) RETURN_IF_ERROR(client.Update(batch, gradient).status());
      seconds[call] =
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    Send(std::span(seconds));
    if (turn.lookup) Send(pooled.tensors[0].span<float>());
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace sparseops

int main(int argc, char** argv) {
  sparseops::Workload workload;
  if (argc < 6 || !absl::SimpleAtoi(argv[2], &workload.batch) ||
      !absl::SimpleAtoi(argv[3], &workload.bag) || !absl::SimpleAtoi(argv[4], &workload.dim)) {
    std::cerr << "Usage: time_client ADDRESS BATCH BAG DIM TABLE...\n";
    return 2;
  }
  for (int i = 5; i < argc; ++i) workload.features.push_back({.table = argv[i]});
  const absl::Status status = sparseops::TakeTurns(argv[1], workload);
  if (!status.ok()) std::cerr << "time_client: " << status << "\n";
  return status.ok() ? 0 : 1;
}
