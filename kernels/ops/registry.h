#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "kernels/ops/op.h"

namespace sparseops {

// Every op, family by family.
std::span<const OpDef> AllOps();

absl::StatusOr<const OpDef*> FindOp(std::string_view name);

// The families, each in the file of its name.
std::vector<OpDef> ActivationOps();
std::vector<OpDef> BinaryOps();
std::vector<OpDef> EmbeddingOps();
std::vector<OpDef> SparseApplyOps();
std::vector<OpDef> SegmentOps();
std::vector<OpDef> EmbeddingBackwardOps();
std::vector<OpDef> BookkeepingOps();
std::vector<OpDef> JaggedOps();
std::vector<OpDef> QuantizeOps();
std::vector<OpDef> ReduceOps();
std::vector<OpDef> TopKOps();
std::vector<OpDef> UnaryOps();

}  // namespace sparseops
