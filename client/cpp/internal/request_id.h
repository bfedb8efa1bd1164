// The internal half of the request ids that client.h declares. It is all thread-safe.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace sparseops::client {

// Returns a random number other than 0, to identify a new table. See TableInfo in service.proto.
uint64_t NewOrigin();

// Attach to an error what RequestIdOf and AppliedShardsOf read.
absl::Status WithRequestId(absl::Status status, const std::string& request_id);
absl::Status WithAppliedShards(absl::Status status, const std::vector<int>& shards);

}  // namespace sparseops::client
