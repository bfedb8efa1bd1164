// Splits a table's header and blocks into shares. A share is the part that one shard holds.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/checkpoint/block.h"
#include "kernels/core/shard.h"
#include "kernels/core/tensor.h"
#include "sparseops/v1/table.pb.h"

namespace sparseops {

// Returns the header of one shard's share. For a keyed table the column sizes are only estimates,
// because they depend on how the keys hash.
v1::TableHeader ShareOf(v1::TableHeader header, Shard shard);

// Returns the column in which each entry starts with its key, or null for a fixed table's block.
const Tensor* FindKeys(std::span<const NamedTensor> block);

// Copies the entries at these positions of the first dim. The tensor has at least one dim.
absl::StatusOr<Tensor> TakeEntries(const Tensor& tensor, std::span<const int64_t> positions);

// Splits the blocks of one table among its shards. It must get the blocks in order, because a fixed
// table's keys are the positions of its rows. It is not thread-safe, and does not keep the header.
class BlockSplitter {
 public:
  BlockSplitter(const v1::TableHeader& header, int64_t shards)
      : fixed_(header.spec().has_rows()), shards_(shards) {}

  // Returns a block for each shard, or only for the shard `only`. A block may have zero entries.
  absl::StatusOr<std::vector<Block>> Split(const Block& block, std::optional<int64_t> only = {});

 private:
  bool fixed_;
  int64_t shards_;
  int64_t next_row_ = 0;
};

}  // namespace sparseops
