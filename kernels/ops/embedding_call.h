// Reading the inputs that embedding_bag and its backward pass share.
#pragma once

#include "kernels/ops/op.h"
#include "kernels/ops/pool.h"

namespace sparseops {

// The number of bags, from the shapes alone.
absl::StatusOr<int64_t> CheckBagShapes(const OpCall& call);

// A call's bags, and the host arrays that they borrow.
struct CallBags {
  Tensor indices;
  Tensor weights;
  Offsets offsets;
  std::optional<int64_t> padding;  // which `indices` and `offsets` still hold, and `set` does not
  BagSet set;
};

// Call once the shapes have passed, and a result with a row for each bag is known to fit.
absl::StatusOr<CallBags> ReadBags(const OpCall& call);

// The entry of embedding_bag, with only its inputs and attributes filled in.
OpDef BagSignature();

}  // namespace sparseops
