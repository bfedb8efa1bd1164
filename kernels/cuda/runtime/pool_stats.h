// Counters of the use of CUDA streams, for the server's metrics. This header does not need CUDA.
#pragma once

#include <atomic>
#include <cstdint>

namespace sparseops {

struct StreamPoolStats {
  std::atomic<int64_t> streams = 0;
  std::atomic<int64_t> in_use = 0;
  std::atomic<int64_t> wait_nanoseconds = 0;
};

// The totals over all the CUDA devices in the process. Any thread may read them.
inline StreamPoolStats stream_pool_stats;

}  // namespace sparseops
