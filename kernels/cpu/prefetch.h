// Software prefetching for kernels that read scattered rows.
#pragma once

#include <algorithm>
#include <cstdint>

namespace sparseops::cpu {

inline constexpr int64_t kCacheLine = 64;

// Returns how many rows ahead to prefetch: enough to hide the latency of memory, but few enough to
// stay in the L1 cache.
inline int64_t RowsAhead(int64_t row_bytes) {
  return std::clamp<int64_t>(8192 / std::max<int64_t>(row_bytes, 1), 8, 64);
}

// Prefetches a row, or only the start of a long one, since the hardware then fetches the rest.
[[gnu::always_inline]] inline void PrefetchRow(const char* row, int64_t bytes) {
  bytes = std::min<int64_t>(bytes, 2048);
  for (int64_t offset = 0; offset < bytes; offset += kCacheLine) __builtin_prefetch(row + offset);
  if (bytes % kCacheLine != 0) __builtin_prefetch(row + bytes - 1);
}

}  // namespace sparseops::cpu
