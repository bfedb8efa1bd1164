#pragma once

#include "kernels/ops/op.h"
#include "server/engine/batch.h"

namespace sparseops {

// Pools the batch's rows. The caller holds a lock on its tables. The outputs are on the GPU if all
// the tables are, and on the host otherwise.
absl::StatusOr<Tensors> PoolBatch(const CheckedBatch& batch, Missing missing,
                                  const Streams& streams, OutputBudget& budget);

}  // namespace sparseops
