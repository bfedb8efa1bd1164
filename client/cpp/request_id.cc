#include "client/cpp/internal/request_id.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <random>
#include <sstream>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sparseops/client.h"

namespace sparseops::client {
namespace {

constexpr char kRequestIdPayload[] = "sparseops/request_id";
constexpr char kShardsPayload[] = "sparseops/applied_shards";

// A random number that tells this process's ids from those of others. It is drawn at first use, and
// again in a forked child. It has no lock, because a fork could leave that held.
std::atomic<uint64_t> process_token = 0;
std::atomic<uint64_t> id_count = 0;
[[maybe_unused]] const int kAtFork = pthread_atfork(nullptr, nullptr, [] { process_token = 0; });

uint64_t ProcessToken() {
  if (uint64_t none = 0; process_token == none) {
    process_token.compare_exchange_strong(none, NewOrigin());
  }
  return process_token;
}

}  // namespace

uint64_t NewOrigin() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

std::string NewRequestId() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return absl::StrCat(now / std::chrono::milliseconds(1), "-",
                      absl::Hex(ProcessToken(), absl::kZeroPad16), "-", ++id_count);
}

std::string RequestIdOf(const absl::Status& status) {
  return std::string(status.GetPayload(kRequestIdPayload).value_or(absl::Cord()));
}

absl::Status WithRequestId(absl::Status status, const std::string& request_id) {
  status.SetPayload(kRequestIdPayload, absl::Cord(request_id));
  return status;
}

std::vector<int> AppliedShardsOf(const absl::Status& status) {
  std::istringstream text(std::string(status.GetPayload(kShardsPayload).value_or(absl::Cord())));
  std::vector<int> shards;
  for (int shard = 0; text >> shard;) shards.push_back(shard);
  return shards;
}

absl::Status WithAppliedShards(absl::Status status, const std::vector<int>& shards) {
  status.SetPayload(kShardsPayload, absl::Cord(absl::StrJoin(shards, " ")));
  return status;
}

}  // namespace sparseops::client
