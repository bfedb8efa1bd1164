// A table's lookup in the shape of an op.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/ops/op.h"
#include "server/engine/engine.h"

namespace sparseops::kserve {

// It has no `run`.
const OpDef& TableSignature();

absl::StatusOr<Reply> RunTable(const Engine& engine, std::string_view table, Attributes given,
                               std::vector<NamedTensor> inputs);

}  // namespace sparseops::kserve
