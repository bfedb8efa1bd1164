#pragma once

#include <span>

#include "server/tables/table.h"

namespace sparseops {

// Points a job at the rows and slots of `records`.
void SetRecords(StepJob& job, RowList records, const RecordLayout& layout);

// Refuses a step exactly if it would leave one of its records unsound, and otherwise gives bounds
// on the stepped records. `keys` names the job's rows, and no number in its gradients exceeds
// `largest_gradient` in magnitude. The caller holds the writer lock.
//
// An ordinary step is proven safe from the bounds alone. Any other is tried on copies.
absl::StatusOr<Bounds> CheckStep(const Table& table, Stream& stream, const StepJob& job,
                                 std::span<const int64_t> keys, float largest_gradient);

}  // namespace sparseops
