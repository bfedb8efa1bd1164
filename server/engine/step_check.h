// Making sure that an optimizer step leaves only valid numbers in a table.
#pragma once

#include <span>

#include "common/api/table_spec.h"
#include "kernels/backend/device.h"
#include "kernels/ops/finite.h"

namespace sparseops {

// Points a job at the rows and slots of `records`.
void SetRecords(StepJob& job, RowList records, const RecordLayout& layout);

// Refuses a step if, and only if, CheckRecords would refuse one of the stepped records. Otherwise
// it returns bounds on them. `before` bounds the table's records now, `keys` names the job's rows,
// and no number in its gradients exceeds `largest_gradient` in magnitude.
//
// For an ordinary step the bounds alone prove this. Any other step is tried on copies of the
// records.
absl::StatusOr<Bounds> CheckStep(const ParsedSpec& spec, Bounds before, Stream& stream,
                                 const StepJob& job, std::span<const int64_t> keys,
                                 float largest_gradient);

}  // namespace sparseops
