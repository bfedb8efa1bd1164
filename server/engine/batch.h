#pragma once

#include <span>

#include "common/api/checked_batch.h"
#include "server/tables/streams.h"
#include "server/tables/table.h"

namespace sparseops {

// Runs `body`, and puts the call's name before the message of any error.
template <typename Body>
auto Named(std::string_view call, Body body) {
  return Within(call, body());
}

// Checks a batch against `tables`, which has the table of each feature. A lookup passes its locks
// as `lookup_access`. An update passes null, since it is checked before it takes any lock.
absl::StatusOr<api::CheckedBatch> CheckBatch(const api::Batch& batch,
                                             std::span<const TablePtr> tables,
                                             const Streams& streams,
                                             const ReadAccess* lookup_access);

}  // namespace sparseops
