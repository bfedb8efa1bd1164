#include "client/cpp/internal/fan_out.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "client/cpp/internal/encoding.h"
#include "client/cpp/internal/retries.h"
#include "common/sharding/whole_table.h"

namespace sparseops::client {
namespace {

absl::Status CheckApplied(const Replies& replies) {
  const absl::Status status = CheckAnswered(replies);
  if (status.ok()) return absl::OkStatus();
  std::vector<int> applied;
  const int shards = static_cast<int>(replies.size());
  for (int shard = 0; shard < shards; ++shard) {
    if (replies[shard].ok()) applied.push_back(shard);
  }
  return PartlyApplied(status, applied, shards);
}

}  // namespace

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
  // Any other code would tell the caller that nothing has changed.
  const bool keeps_code = IsOutcomeUnknown(status);
  const absl::Status partial(
      keeps_code ? status.code() : absl::StatusCode::kUnavailable,
      Cat("the change was applied by shard", applied.size() == 1 ? " " : "s ",
          absl::StrJoin(applied, ", "), " of ", shards,
          "; repeat it with its request id to complete it: ",
          keeps_code ? "" : Cat(absl::StatusCodeToString(status.code()), ": "), status.message()));
  return WithAppliedShards(partial, applied);
}

Round ToEveryShard(const Cluster& cluster, Rpc rpc, const Message& message) {
  Round round = {rpc};
  for (int shard = 0; shard < cluster.shards(); ++shard) round.requests.push_back({shard, message});
  return round;
}

absl::Status CheckAnswered(const Replies& replies) {
  std::vector<ShardStatus> failures;
  const int shards = static_cast<int>(replies.size());
  for (int shard = 0; shard < shards; ++shard) {
    if (!replies[shard].ok()) failures.push_back({shard, replies[shard].status()});
  }
  return FirstFailure(failures, shards);
}

absl::StatusOr<Change> MergeChange(const Replies& replies) {
  RETURN_IF_ERROR(CheckApplied(replies));
  Change change = {.repeated = true};
  for (const auto& message : replies) {
    ASSIGN_OR_RETURN(const api::Reply reply, DecodeResult(*message));
    sharding::AddDevice(change.device, reply.device);
    change.repeated &= reply.repeated;
  }
  return change;
}

absl::StatusOr<TableInfo> MergeInfo(const Replies& replies) {
  RETURN_IF_ERROR(CheckApplied(replies));
  TableInfo total;
  for (const auto& message : replies) {
    ASSIGN_OR_RETURN(const TableInfo info, DecodeAs<v1::TableInfo>(*message));
    sharding::AddShare(total, info);
    if (info.share.origin != total.share.origin) {
      return absl::UnavailableError(Cat("table ", Quoted(info.name), " was replaced meanwhile"));
    }
  }
  return total;
}

absl::Status CheckReplicable(const Cluster& cluster, bool read_only) {
  if (read_only || !cluster.replicated()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "a client of replicas reads only tables that come from --load, and makes no changes, since "
      "the replicas would come to differ; connect to one server of each shard");
}

}  // namespace sparseops::client
