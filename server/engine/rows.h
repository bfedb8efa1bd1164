// Reading, writing, deleting and evicting rows by key. A table outlives the changes made for it.
#pragma once

#include <memory>

#include "common/api/calls.h"
#include "kernels/ops/op.h"
#include "server/durability/commit.h"

namespace sparseops {

// Returns the rows, or the slot, that the request names, as float32 on the host.
absl::StatusOr<Tensor> ReadRows(const ReadLocks& locks, const Table& table,
                                const api::RowsRequest& request, OutputBudget& budget);

// These validate a call, and return its change. Deleting from a fixed table resets the rows.
absl::StatusOr<std::unique_ptr<Change>> CheckWrite(Table& table, const api::RowsRequest& request);
absl::StatusOr<std::unique_ptr<Change>> CheckDelete(Table& table, const api::RowsRequest& request);

// These return the same changes for actions of the log, whose arrays outlive the change. An action
// was accepted once, so it is not refused for its values or for the limits of a call.
absl::StatusOr<std::unique_ptr<Change>> StoredWrite(Table& table, const stored::Write& write);
std::unique_ptr<Change> StoredDelete(Table& table, const stored::Delete& erase);

// The keys outlive the change.
absl::StatusOr<std::unique_ptr<Change>> NewEviction(Table& table, const stored::Evict& evict);

}  // namespace sparseops
