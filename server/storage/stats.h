#pragma once

#include <atomic>
#include <cstdint>

namespace sparseops {

// What a data directory has done since the server started. Readable without a lock.
struct StorageStats {
  std::atomic<int64_t> log_bytes = 0;  // on disk now
  std::atomic<int64_t> appended_bytes = 0;
  std::atomic<int64_t> syncs = 0;
  std::atomic<int64_t> sync_nanoseconds = 0;
  std::atomic<int64_t> snapshots = 0;
  std::atomic<int64_t> failed_snapshots = 0;
  std::atomic<int64_t> snapshot_nanoseconds = 0;
  std::atomic<int64_t> snapshot_bytes = 0;  // on disk now
  std::atomic<bool> refuses_changes = false;
  std::atomic<bool> log_broken = false;  // which lasts until a restart
};

}  // namespace sparseops
