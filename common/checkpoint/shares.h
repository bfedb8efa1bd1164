// A whole table's header and blocks, cut into the shares that its shards import.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/checkpoint/block.h"
#include "kernels/core/shard.h"
#include "kernels/core/tensor.h"
#include "sparseops/v1/table.pb.h"

namespace sparseops {

// The sizes of a keyed table's columns become estimates.
v1::TableHeader ShareOf(v1::TableHeader header, Shard shard);

// The column whose entries start with their key. A fixed table has none.
const Tensor* FindKeys(std::span<const NamedTensor> block);

// The given entries of a tensor's first dim, which it has.
absl::StatusOr<Tensor> TakeEntries(const Tensor& tensor, std::span<const int64_t> positions);

// For the blocks of one table, in order.
class BlockDealer {
 public:
  BlockDealer(const v1::TableHeader& header, int64_t shards)
      : fixed_(header.spec().has_rows()), shards_(shards) {}

  // A block for each shard, or with `only` just that shard's. They may have no entries.
  absl::StatusOr<std::vector<Block>> Deal(const Block& block, std::optional<int64_t> only = {});

 private:
  bool fixed_;
  int64_t shards_;
  int64_t rows_done_ = 0;
};

}  // namespace sparseops
