#pragma once

#include <functional>
#include <map>
#include <string>

#include "common/checkpoint/block.h"
#include "sparseops/v1/table.pb.h"

namespace sparseops {

// Splits the blocks that a user supplies, which may have any size, into the small blocks that an
// import sends. It also checks that they add up to the sizes in the table's header. The server
// cannot check that for a sharded keyed table, because each shard sees only some of the rows.
//
// It is not thread-safe. It keeps `next`, which supplies the blocks, but not the header.
class BlockCutter {
 public:
  BlockCutter(const v1::TableHeader& header, std::function<absl::StatusOr<Block>()> next);

  // Returns an empty block after the last one. The tensors are valid until the next call.
  absl::StatusOr<Block> Next();

 private:
  absl::Status CheckAndCount(const Block& block);
  absl::Status CheckComplete() const;

  std::function<absl::StatusOr<Block>()> next_;
  std::map<std::string, int64_t> remaining_;  // how many entries each column still lacks
  Block block_;                               // the user's current block
  int64_t position_ = 0;                      // its first entry that has not been returned
};

}  // namespace sparseops
