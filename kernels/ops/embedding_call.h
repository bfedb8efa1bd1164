// Reads and checks the inputs that embedding_bag and embedding_bag_backward have in common.
#pragma once

#include "kernels/ops/op.h"
#include "kernels/ops/pool.h"

namespace sparseops {

// Checks the shapes of the inputs, without reading their values, and returns the number of bags.
absl::StatusOr<int64_t> CheckBagShapes(const OpCall& call);

// A call's bags, together with the host arrays that `set` borrows.
struct CallBags {
  Tensor indices;
  Tensor weights;
  Offsets offsets;
  std::optional<int64_t> padding;  // `set` leaves this index out, but `indices` still has it
  BagSet set;
};

// Reads the bags. Call it only after CheckBagShapes has passed, and once an array with a row for
// each bag is known to fit in memory.
absl::StatusOr<CallBags> ReadBags(const OpCall& call);

// Returns a registry entry that has only the inputs and attributes of embedding_bag filled in.
OpDef BagSignature();

}  // namespace sparseops
