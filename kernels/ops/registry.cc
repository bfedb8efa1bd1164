#include "kernels/ops/registry.h"

#include <algorithm>

namespace sparseops {

std::span<const OpDef> AllOps() {
  static const auto* const ops = [] {
    constexpr std::vector<OpDef> (*kFamilies[])() = {
        ActivationOps,  BinaryOps,  EmbeddingOps, EmbeddingBackwardOps,
        SparseApplyOps, SegmentOps, IndexOps,     JaggedOps,
        QuantizeOps,    ReduceOps,  TopKOps,      UnaryOps,
    };
    auto* all = new std::vector<OpDef>;
    for (const auto family : kFamilies) std::ranges::move(family(), std::back_inserter(*all));
    return all;
  }();
  return *ops;
}

absl::StatusOr<const OpDef*> FindOp(std::string_view name) {
  const auto ops = AllOps();
  const auto op = std::ranges::find(ops, name, &OpDef::name);
  if (op == ops.end()) return absl::NotFoundError(Cat("there is no op ", Quoted(name)));
  return &*op;
}

}  // namespace sparseops
