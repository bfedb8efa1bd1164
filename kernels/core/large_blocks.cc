#include "kernels/core/large_blocks.h"

#include <algorithm>
#include <limits>
#include <list>
#include <mutex>

namespace sparseops {
namespace {

struct Block {
  Memory memory;
  int64_t bytes;
};

class Blocks {
 public:
  absl::StatusOr<Block> Take(int64_t bytes) {
    {
      const std::lock_guard lock(mutex_);
      const auto spare = std::ranges::find_if(spares_, [bytes](const Block& block) {
        return bytes <= block.bytes && block.bytes < 2 * bytes;
      });
      if (spare != spares_.end()) {
        Block block = std::move(*spare);
        spares_.erase(spare);
        spare_bytes_ -= block.bytes;
        return block;
      }
    }
    ASSIGN_OR_RETURN(Memory memory, MapPages(bytes, unlimited_));
    return Block{std::move(memory), bytes};
  }

  void Give(Block block) {
    if (block.bytes > kSpareBlockBytes) return;
    std::list<Block> oldest;  // unmapped after the lock is released
    const std::lock_guard lock(mutex_);
    spare_bytes_ += block.bytes;
    spares_.push_front(std::move(block));
    while (spare_bytes_ > kSpareBlockBytes) {
      spare_bytes_ -= spares_.back().bytes;
      oldest.splice(oldest.end(), spares_, std::prev(spares_.end()));
    }
  }

 private:
  // A call's tensors are admitted before they are allocated.
  MemoryBudget unlimited_{std::numeric_limits<int64_t>::max(), ""};
  std::mutex mutex_;
  std::list<Block> spares_;  // newest first
  int64_t spare_bytes_ = 0;
};

}  // namespace

absl::StatusOr<Memory> AllocateLargeBlock(int64_t bytes) {
  static auto* const blocks = new Blocks;
  ASSIGN_OR_RETURN(Block block, blocks->Take(bytes));
  void* const data = block.memory.get();
  return Memory(
      data, [block = std::move(block)](void* /*data*/) mutable { blocks->Give(std::move(block)); });
}

}  // namespace sparseops
