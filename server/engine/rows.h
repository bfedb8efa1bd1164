// Reading, writing and deleting single rows.
#pragma once

#include <memory>

#include "common/api/requests.h"
#include "kernels/ops/op.h"
#include "server/durability/commit.h"

namespace sparseops {

// The caller holds a lock on the table.
absl::StatusOr<Tensor> ReadRows(const Table& table, const RowsRequest& request, Stream& stream,
                                OutputBudget& budget);

absl::StatusOr<std::unique_ptr<Change>> CheckWrite(Table& table, const RowsRequest& request);
// The same for a write from the log, whose values were accepted once and so are not refused.
absl::StatusOr<std::unique_ptr<Change>> CheckLoggedWrite(Table& table, const RowsRequest& request);
absl::StatusOr<std::unique_ptr<Change>> CheckDelete(Table& table, const RowsRequest& request);
// The same for int64 keys, without the limits of a call.
std::unique_ptr<Change> NewDelete(Table& table, const Tensor& keys);

}  // namespace sparseops
