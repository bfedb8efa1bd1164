// What needs all of a table's shares at once, so that no single shard can do it: checking a whole
// change before it is split, and adding up what the shards report. These are pure functions.
#pragma once

#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "common/sharding/split_batch.h"

namespace sparseops::sharding {

// Returns the spec of a feature's table.
using SpecOf = absl::FunctionRef<const api::TableSpec&(size_t feature)>;

// Refuses a change that has more distinct keys for some table than its max_rows.
absl::Status CheckDistinctKeys(const api::CheckedBatch& batch, SpecOf spec_of);

// Refuses an update whose gradients overflow a row whatever its value. Only the shard of that row
// would notice, and the others would apply their parts. `largest_gradient` comes from CheckUpdate.
absl::Status CheckOverflow(const api::CheckedBatch& batch, std::span<const BatchPart> parts,
                           const api::UpdateRequest& request, float largest_gradient,
                           SpecOf spec_of);

// Adds one shard's device to a list such as "cpu,cuda:0".
void AddDevice(std::string& devices, const std::string& device);

// Adds one shard's share of a table to `total`, which may still be empty.
void AddShare(api::TableInfo& total, const api::TableInfo& share);

}  // namespace sparseops::sharding
