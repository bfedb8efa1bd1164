// Parses the text that names a client's servers. These are pure functions.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/status.h"

namespace sparseops::client {

// Splits a list such as "a:1,b:1|c:1" into its shards, and trims the white space. Commas separate
// shards, and bars separate the replicas of one shard. Each address must be HOST:PORT or unix:PATH.
absl::StatusOr<std::vector<std::string>> SplitShards(std::string_view list);

// The same for the argument of Connect, which is either one such list or an entry for each shard.
absl::StatusOr<std::vector<std::string>> SplitShards(const std::vector<std::string>& entries);

absl::Status BadAddressError(std::string_view address);

}  // namespace sparseops::client
