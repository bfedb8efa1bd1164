#pragma once

#include <atomic>
#include <cstdint>

namespace sparseops {

// Counts what a data directory has done since the server started. Any thread may read it.
struct StorageStats {
  std::atomic<int64_t> log_bytes = 0;  // This much is on disk now.
  std::atomic<int64_t> appended_bytes = 0;
  std::atomic<int64_t> syncs = 0;
  std::atomic<int64_t> sync_nanoseconds = 0;
  std::atomic<int64_t> snapshots = 0;
  std::atomic<int64_t> failed_snapshots = 0;
  std::atomic<int64_t> snapshot_nanoseconds = 0;
  std::atomic<int64_t> snapshot_bytes = 0;  // This much is on disk now.
  std::atomic<bool> refuses_changes = false;
  std::atomic<bool> log_broken = false;  // This lasts until a restart.
};

}  // namespace sparseops
