// Renaming a table on all its shards.
#pragma once

#include "client/cpp/internal/survey.h"

namespace sparseops::client {

// One shard goes first, so that a refusal changes nothing, and rivals take their turns. It also
// completes a renaming that has reached only some shards.
Plan<Change> RenameOnShards(const Cluster& cluster, const v1::RenameTableRequest& request);

}  // namespace sparseops::client
