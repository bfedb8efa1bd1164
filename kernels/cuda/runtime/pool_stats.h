#pragma once

#include <atomic>
#include <cstdint>

namespace sparseops {

struct StreamPoolStats {
  std::atomic<int64_t> streams = 0;
  std::atomic<int64_t> in_use = 0;
  std::atomic<int64_t> wait_nanoseconds = 0;
};

// Of all the CUDA devices in the process.
inline StreamPoolStats stream_pool_stats;

}  // namespace sparseops
