// Rounds that go to several shards, of which there may be just one.
#pragma once

#include <string>

#include "client/cpp/internal/cluster.h"
#include "client/cpp/internal/plan.h"
#include "client/cpp/internal/verdict.h"

namespace sparseops::client {

// One request for each shard, in order.
Round ToEveryShard(const Cluster& cluster, Method method, const grpc::ByteBuffer& message);

// These take the replies of such a round.
absl::Status CheckAnswered(const Replies& replies);
absl::Status CheckApplied(const Replies& replies);
absl::StatusOr<Change> MergeChange(const Replies& replies, const std::string& request_id);

// Refuses a reply from a replica about tables that can change.
absl::Status CheckReplicable(const Cluster& cluster, bool read_only);

}  // namespace sparseops::client
