// One answer from those of several shards.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "sparseops/types.h"

namespace sparseops::client {

struct ShardStatus {
  int shard;
  absl::Status status;
};

// The first failure, or the first of unknown outcome. It names its shard unless all `shards` agree.
absl::Status FirstFailure(std::span<const ShardStatus> statuses, int shards);

// The error of a change that failed although the shards in `applied` have applied it, if any have.
absl::Status PartlyApplied(const absl::Status& status, const std::vector<int>& applied, int shards);

// Adds one shard's device to a list such as "cpu,cuda:0".
void AddDevice(std::string& devices, const std::string& device);

// Adds one shard's share of a table.
void AddShare(TableInfo& total, const TableInfo& share);

}  // namespace sparseops::client
