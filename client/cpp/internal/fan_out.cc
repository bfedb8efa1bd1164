#include "client/cpp/internal/fan_out.h"

#include "client/cpp/internal/messages.h"

namespace sparseops::client {

Round ToEveryShard(const Cluster& cluster, Method method, const grpc::ByteBuffer& message) {
  Round round = {method};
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

absl::StatusOr<Change> MergeChange(const Replies& replies, const std::string& request_id) {
  RETURN_IF_ERROR(CheckApplied(replies));
  Change change = {.request_id = request_id, .repeated = true};
  for (const auto& buffer : replies) {
    v1::ChangeReply reply;
    RETURN_IF_ERROR(DecodeReply(*buffer, reply).status());
    AddDevice(change.device, reply.device());
    change.repeated &= reply.repeated();
  }
  return change;
}

absl::Status CheckReplicable(const Cluster& cluster, bool read_only) {
  if (read_only || !cluster.replicated()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "a client of replicas reads only tables that come from --load, and makes no changes, since "
      "the replicas would come to differ; connect to one server of each shard");
}

}  // namespace sparseops::client
