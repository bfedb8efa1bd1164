#include "kernels/base/large_blocks.h"

#include <pthread.h>

#include <algorithm>
#include <limits>
#include <list>
#include <mutex>

#include "kernels/base/memory_meter.h"

namespace sparseops {
namespace {

struct Block {
  Memory memory;
  int64_t bytes;
};

class BlockCache {
 public:
  // The cache is never destroyed, since blocks may still be freed while the process exits.
  static BlockCache& Get() {
    static BlockCache* const blocks = [] {
      // Holding the lock across a fork keeps the child from inheriting it from a thread that does
      // not exist there.
      const auto unlock = [] { Get().mutex_.unlock(); };
      pthread_atfork([] { Get().mutex_.lock(); }, unlock, unlock);
      return new BlockCache;
    }();
    return *blocks;
  }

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
    const MemoryMeter::Unmetered counted_by_caller;
    ASSIGN_OR_RETURN(Memory memory, MapPages(bytes, unlimited_));
    return Block{std::move(memory), bytes};
  }

  void Return(Block block) {
    if (block.bytes > limit_) return;
    std::list<Block> oldest;  // unmapped after the lock is released
    const std::lock_guard lock(mutex_);
    spare_bytes_ += block.bytes;
    spares_.push_front(std::move(block));
    while (spare_bytes_ > limit_) {
      spare_bytes_ -= spares_.back().bytes;
      oldest.splice(oldest.end(), spares_, std::prev(spares_.end()));
    }
  }

  void Limit(int64_t bytes) { limit_ = std::min(bytes, kSpareBlockBytes); }

  void FreeSpares() {
    std::list<Block> all;
    const std::lock_guard lock(mutex_);
    all.swap(spares_);
    spare_bytes_ = 0;
  }

 private:
  // Blocks need no budget of their own, because the meter of the call that takes one counts it.
  MemoryBudget unlimited_{std::numeric_limits<int64_t>::max(), ""};
  std::atomic<int64_t> limit_ = kSpareBlockBytes;
  // Guards the two members below. It is not an absl::Mutex, whose queue of waiting threads would
  // survive into a forked child.
  std::mutex mutex_;
  std::list<Block> spares_;  // newest first
  int64_t spare_bytes_ = 0;
};

}  // namespace

absl::StatusOr<Memory> AllocateLargeBlock(int64_t bytes) {
  RETURN_IF_ERROR(MemoryMeter::Reserve(bytes));
  ASSIGN_OR_RETURN(Block block, BlockCache::Get().Take(bytes));
  MemoryMeter::Count(block.bytes);
  void* const data = block.memory.get();
  return Memory(data, [block = std::move(block)](void* /*data*/) mutable {
    MemoryMeter::Count(-block.bytes);
    BlockCache::Get().Return(std::move(block));
  });
}

void LimitSpareBlocks(int64_t bytes) { BlockCache::Get().Limit(bytes); }

void FreeSpareBlocks() { BlockCache::Get().FreeSpares(); }

}  // namespace sparseops
