// Memory for large tensors. Allocators hand such blocks back to the system, and faulting the pages
// in again takes ten times as long as adding two of them.
#pragma once

#include <cstdint>

#include "kernels/base/memory.h"

namespace sparseops {

inline constexpr int64_t kLargeBlockBytes = 8 << 20;
// The most that freed blocks hold while they wait to be used again.
inline constexpr int64_t kSpareBlockBytes = 48 << 20;

// Uninitialised, and in huge pages where they are offered. Thread-safe.
absl::StatusOr<Memory> AllocateLargeBlock(int64_t bytes);

// Lowers kSpareBlockBytes.
void LimitSpareBlocks(int64_t bytes);
void FreeSpareBlocks();

}  // namespace sparseops
