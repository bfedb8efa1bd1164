// Which tensors of another program's checkpoint make tables.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/checkpoint/checkpoint.h"

namespace sparseops {

// A 2-D float tensor. It borrows from its checkpoint.
struct StoredMatrix {
  const StoredTensor* rows = nullptr;
  // One for each row, from the integer tensor "NAME.keys", or "keys" in the same module: the
  // "emb.keys" of "emb.weight". Null if rows are found by their position.
  const StoredTensor* keys = nullptr;
};

// All of them, of which there must be at least one. Refuses a checkpoint with a tensor that could
// be a table, or a table's keys, and would be passed over.
absl::StatusOr<std::vector<StoredMatrix>> AllMatrices(const Checkpoint& checkpoint);

// The one of that name. For an empty name, the only one of AllMatrices.
absl::StatusOr<StoredMatrix> FindMatrix(const Checkpoint& checkpoint, std::string_view name);

}  // namespace sparseops
