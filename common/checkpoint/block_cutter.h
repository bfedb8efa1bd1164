// Blocks of any size from a caller, cut to the size that an import sends.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "common/checkpoint/block.h"
#include "sparseops/v1/table.pb.h"

namespace sparseops {

// Also holds the blocks to the header's sizes, which a shard of a keyed table cannot do.
class BlockCutter {
 public:
  BlockCutter(const v1::TableHeader& header, std::function<absl::StatusOr<Block>()> next);

  // No columns after the last block. Its tensors are views, valid until the next call.
  absl::StatusOr<Block> Next();

 private:
  absl::Status Count(const Block& block);
  absl::Status CheckComplete() const;

  std::function<absl::StatusOr<Block>()> next_;
  std::map<std::string, int64_t> left_;  // entries, by column
  Block block_;
  int64_t position_ = 0;
};

}  // namespace sparseops
