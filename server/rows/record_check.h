#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "common/api/table_spec.h"
#include "kernels/ops/finite.h"

namespace sparseops {

// Refuses the first record that is not sound, under the name that `name_of` gives its position.
// `records` is on the host, and has a record in each row.
absl::StatusOr<Bounds> CheckRecords(const TableSpec& spec, const Tensor& records,
                                    absl::FunctionRef<std::string(int64_t)> name_of);

// The bounds of records that must be kept, whatever they hold.
Bounds BoundRecords(const TableSpec& spec, const Tensor& records);

}  // namespace sparseops
