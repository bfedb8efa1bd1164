// Sends a request to every shard, and makes one result or one error from their replies. A single
// server counts as one shard. These are pure functions.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "client/cpp/internal/cluster.h"
#include "client/cpp/internal/plan.h"

namespace sparseops::client {

struct ShardStatus {
  int shard;
  absl::Status status;
};

// Returns the first failure whose outcome is unknown, or else the first failure. Its message names
// its shard, unless all the `shards` failed in the same way.
absl::Status FirstFailure(std::span<const ShardStatus> statuses, int shards);

// Returns the error for a change that failed with `status` after the shards in `applied` had
// applied it. If there are none, that is `status` itself.
absl::Status PartlyApplied(const absl::Status& status, const std::vector<int>& applied, int shards);

// Returns a round with one request for each shard, in order.
Round ToEveryShard(const Cluster& cluster, Rpc rpc, const Message& message);

// These take a reply from each shard: to any call, to a change, and to a call that returns a table.
absl::Status CheckAnswered(const Replies& replies);
absl::StatusOr<Change> MergeChange(const Replies& replies);
absl::StatusOr<TableInfo> MergeInfo(const Replies& replies);

// Refuses a call through replicas unless it only reads, and its tables are `read_only`.
absl::Status CheckReplicable(const Cluster& cluster, bool read_only);

}  // namespace sparseops::client
