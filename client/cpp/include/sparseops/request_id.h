// The ids that let a change be repeated safely.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace sparseops::client {

// Unique across threads, processes and machines. Starts with the Unix time in milliseconds.
std::string NewRequestId();

// The identity of a new table: see TableInfo in service.proto.
uint64_t NewOrigin();

// The id of the change that failed with `status`; empty for any other call.
std::string RequestIdOf(const absl::Status& status);

absl::Status WithRequestId(absl::Status status, const std::string& request_id);

// The shards that are known to have applied the change that failed with `status`.
std::vector<int> AppliedShardsOf(const absl::Status& status);

absl::Status WithAppliedShards(absl::Status status, const std::vector<int>& shards);

}  // namespace sparseops::client
