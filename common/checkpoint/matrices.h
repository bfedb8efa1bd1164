// Finds the tensors that can become tables in a checkpoint that another program wrote.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/checkpoint/checkpoint.h"

namespace sparseops {

// A 2-D float tensor and its keys. It points into a Checkpoint, which must outlive it.
struct StoredMatrix {
  const StoredTensor* rows = nullptr;
  // A key for each row. The keys of "emb.weight" are in "emb.weight.keys" or "emb.keys". This is
  // null if there is no such tensor, and a row's key is then its position.
  const StoredTensor* keys = nullptr;
};

// Returns every matrix, and fails if there is none. It also fails if a tensor that looks like a
// table, or like a table's keys, would be skipped.
absl::StatusOr<std::vector<StoredMatrix>> AllMatrices(const Checkpoint& checkpoint);

// Returns the matrix with this name. The name may be empty if the checkpoint has only one.
absl::StatusOr<StoredMatrix> FindMatrix(const Checkpoint& checkpoint, std::string_view name);

}  // namespace sparseops
