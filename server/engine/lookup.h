#pragma once

#include "kernels/ops/op.h"
#include "server/engine/batch.h"

namespace sparseops {

// Validates a lookup and pools its rows. `tables` has the table of each feature, and the caller
// holds a lock on them. The outputs are on the GPU if all the tables are, and on the host
// otherwise.
absl::StatusOr<Tensors> PoolBatch(const LookupRequest& request, std::span<const TablePtr> tables,
                                  const Streams& streams, OutputBudget& budget);

}  // namespace sparseops
