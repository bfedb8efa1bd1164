#include "sparseops/request_id.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <random>
#include <sstream>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sparseops::client {
namespace {

constexpr char kPayloadUrl[] = "sparseops/request_id";
constexpr char kShardsUrl[] = "sparseops/applied_shards";

// Drawn at first use, and again in a forked child. No lock, which a fork could leave held.
std::atomic<uint64_t> process = 0;
std::atomic<uint64_t> count = 0;
[[maybe_unused]] const int kAtFork = pthread_atfork(nullptr, nullptr, [] { process = 0; });

uint64_t Process() {
  if (uint64_t none = 0; process == none) {
    process.compare_exchange_strong(none, NewOrigin());
  }
  return process;
}

}  // namespace

uint64_t NewOrigin() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

std::string NewRequestId() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return absl::StrCat(now / std::chrono::milliseconds(1), "-",
                      absl::Hex(Process(), absl::kZeroPad16), "-", ++count);
}

std::string RequestIdOf(const absl::Status& status) {
  return std::string(status.GetPayload(kPayloadUrl).value_or(absl::Cord()));
}

absl::Status WithRequestId(absl::Status status, const std::string& request_id) {
  status.SetPayload(kPayloadUrl, absl::Cord(request_id));
  return status;
}

std::vector<int> AppliedShardsOf(const absl::Status& status) {
  std::istringstream text(std::string(status.GetPayload(kShardsUrl).value_or(absl::Cord())));
  std::vector<int> shards;
  for (int shard = 0; text >> shard;) shards.push_back(shard);
  return shards;
}

absl::Status WithAppliedShards(absl::Status status, const std::vector<int>& shards) {
  status.SetPayload(kShardsUrl, absl::Cord(absl::StrJoin(shards, " ")));
  return status;
}

}  // namespace sparseops::client
