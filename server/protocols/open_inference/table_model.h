// Presents a table's lookup as if it were an op, so that one Model class serves both.
#pragma once

#include <string_view>

#include "common/api/table_service.h"
#include "kernels/ops/op.h"

namespace sparseops::kserve {

// The lookup's inputs, attributes and outputs. Its `run` is not set; use RunTable.
const OpDef& TableSignature();

// Looks up `table` with the call's inputs and attributes.
absl::StatusOr<api::Reply> RunTable(const api::TableService& tables, std::string_view table,
                                    api::OpRequest call);

}  // namespace sparseops::kserve
