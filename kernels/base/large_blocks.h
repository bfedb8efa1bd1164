// A process-wide cache of memory blocks for large tensors. A general allocator returns such blocks
// to the system, and faulting their pages in again takes ten times as long as adding two such
// tensors. All the functions are thread-safe.
#pragma once

#include <cstdint>

#include "kernels/base/memory.h"

namespace sparseops {

// Tensors of at least this size use the cache.
inline constexpr int64_t kLargeBlockBytes = 8 << 20;
// The most memory that the cache keeps in freed blocks.
inline constexpr int64_t kSpareBlockBytes = 48 << 20;

// Returns uninitialised memory, in huge pages where the system offers them. The block goes back to
// the cache with the last copy of the pointer.
absl::StatusOr<Memory> AllocateLargeBlock(int64_t bytes);

// Sets the cache's capacity to `bytes`, or to kSpareBlockBytes if that is less.
void LimitSpareBlocks(int64_t bytes);
// Returns all the cached blocks to the system.
void FreeSpareBlocks();

}  // namespace sparseops
