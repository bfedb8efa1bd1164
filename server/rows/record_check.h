#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "common/api/table_spec.h"
#include "kernels/ops/finite.h"

namespace sparseops {

// Checks that the rows and slots of records hold valid numbers, and returns bounds on them.
// `records` is on the host, and has one record in each row. An error names the first bad record by
// what `name_of` returns for its position.
absl::StatusOr<Bounds> CheckRecords(const ParsedSpec& spec, const Tensor& records,
                                    absl::FunctionRef<std::string(int64_t)> name_of);

// Returns bounds on stored records, which must be accepted whatever they hold.
Bounds BoundRecords(const ParsedSpec& spec, const Tensor& records);

}  // namespace sparseops
