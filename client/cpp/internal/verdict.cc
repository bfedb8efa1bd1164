#include "client/cpp/internal/verdict.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cpp/internal/retries.h"
#include "kernels/core/shard.h"
#include "sparseops/request_id.h"

namespace sparseops::client {

absl::Status FirstFailure(std::span<const ShardStatus> statuses, int shards) {
  auto first = std::ranges::find_if(statuses, IsOutcomeUnknown, &ShardStatus::status);
  if (first == statuses.end()) {
    first = std::ranges::find_if_not(statuses, &absl::Status::ok, &ShardStatus::status);
  }
  if (first == statuses.end()) return absl::OkStatus();
  const absl::Status& status = first->status;
  if (std::ranges::count(statuses, status, &ShardStatus::status) == shards) return status;
  return {status.code(), Cat(status.message(), " (shard ", Shard{first->shard, shards}, ")")};
}

absl::Status PartlyApplied(const absl::Status& status, const std::vector<int>& applied,
                           int shards) {
  if (status.ok() || applied.empty()) return status;
  // Any other code would promise that nothing has changed.
  const bool keeps_code = IsOutcomeUnknown(status);
  const absl::Status partial(
      keeps_code ? status.code() : absl::StatusCode::kUnavailable,
      Cat("the change was applied by shard", applied.size() == 1 ? " " : "s ",
          absl::StrJoin(applied, ", "), " of ", shards,
          "; repeat it with its request id to complete it: ",
          keeps_code ? "" : Cat(absl::StatusCodeToString(status.code()), ": "), status.message()));
  return WithAppliedShards(partial, applied);
}

void AddDevice(std::string& devices, const std::string& device) {
  if (devices.empty()) devices = device;
  if (devices == device) return;
  const std::set<std::string> names =
      absl::StrSplit(Cat(devices, ",", device), ',', absl::SkipEmpty());
  devices = absl::StrJoin(names, ",");
}

void AddShare(TableInfo& total, const TableInfo& share) {
  if (total.name.empty()) {
    total = share;
    return;
  }
  AddDevice(total.device, share.device);
  total.size += share.size;
  total.bytes += share.bytes;
  total.step = std::max(total.step, share.step);
  total.version = std::max(total.version, share.version);
  total.lookups += share.lookups;
  total.misses += share.misses;
  total.evictions += share.evictions;
}

}  // namespace sparseops::client
