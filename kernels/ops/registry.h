// The registry of all ops. It is built on first use and then never modified or destroyed, so any
// thread may read it.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "kernels/ops/op.h"

namespace sparseops {

// Returns every op, family by family.
std::span<const OpDef> AllOps();

absl::StatusOr<const OpDef*> FindOp(std::string_view name);

// Each of these returns one family of ops, and is defined in the file of that name. A new family
// must also be listed in AllOps.
std::vector<OpDef> ActivationOps();
std::vector<OpDef> BinaryOps();
std::vector<OpDef> EmbeddingOps();
std::vector<OpDef> SparseApplyOps();
std::vector<OpDef> SegmentOps();
std::vector<OpDef> EmbeddingBackwardOps();
std::vector<OpDef> IndexOps();
std::vector<OpDef> JaggedOps();
std::vector<OpDef> QuantizeOps();
std::vector<OpDef> ReduceOps();
std::vector<OpDef> TopKOps();
std::vector<OpDef> UnaryOps();

}  // namespace sparseops
