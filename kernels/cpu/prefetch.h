#pragma once

#include <algorithm>
#include <cstdint>

namespace sparseops::cpu {

inline constexpr int64_t kCacheLine = 64;

// How many rows to run ahead: enough to cover the latency of memory, few enough to stay in L1.
inline int64_t RowsAhead(int64_t row_bytes) {
  return std::clamp<int64_t>(8192 / std::max<int64_t>(row_bytes, 1), 8, 64);
}

// Of a long row only the start is asked for; the hardware follows the rest.
[[gnu::always_inline]] inline void PrefetchRow(const char* row, int64_t bytes) {
  bytes = std::min<int64_t>(bytes, 2048);
  for (int64_t offset = 0; offset < bytes; offset += kCacheLine) __builtin_prefetch(row + offset);
  if (bytes % kCacheLine != 0) __builtin_prefetch(row + bytes - 1);
}

}  // namespace sparseops::cpu
