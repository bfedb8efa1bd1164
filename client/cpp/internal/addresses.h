// The text that names a client's servers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/status.h"

namespace sparseops::client {

// The shards of a list such as "a:1,b:1|c:1", without white space. Commas separate shards, and bars
// the replicas of one. Refuses an address that is neither HOST:PORT nor unix:PATH.
absl::StatusOr<std::vector<std::string>> SplitShards(std::string_view list);

// The same for what Connect takes: one such list, or an entry for each shard.
absl::StatusOr<std::vector<std::string>> SplitShards(const std::vector<std::string>& entries);

}  // namespace sparseops::client
