// What a table keeps track of beside its rows. All of it may be read without the table's locks.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>

#include "absl/synchronization/mutex.h"
#include "kernels/base/high_water_mark.h"

namespace sparseops {

// The steps and times of an imported table are at most kMaxImportedCount. The table counts on from
// there, so recovery accepts up to kMaxCount, which a clock reaches 73 years later.
inline constexpr int64_t kMaxImportedCount = INT64_MAX / 2;
inline constexpr int64_t kMaxCount = INT64_MAX / 4 * 3;

// Counts the nanoseconds for which a table has been served. A ttl is measured on this clock, so
// rows do not age while the server is down. One thread at a time may stop or start it.
class TableClock {
 public:
  int64_t Now() const {
    const int64_t stopped_at = stopped_at_;
    return stopped_at == kRunning ? SteadyNow() - zero_ : stopped_at;
  }

  // `time` is not negative.
  void StopAt(int64_t time) { stopped_at_ = time; }
  // Makes a stopped clock run on from its time.
  void Start() {
    zero_ = SteadyNow() - Now();
    stopped_at_ = kRunning;
  }

 private:
  static constexpr int64_t kRunning = -1;

  static int64_t SteadyNow() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  std::atomic<int64_t> zero_ = SteadyNow();
  std::atomic<int64_t> stopped_at_ = kRunning;
};

// The figures that clients and metrics report.
struct TableCounters {
  std::atomic<int64_t> size = 0;
  std::atomic<int64_t> bytes = 0;
  std::atomic<int64_t> step = 0;
  std::atomic<int64_t> lookups = 0;
  std::atomic<int64_t> misses = 0;
  std::atomic<int64_t> evictions = 0;
};

// Counts a table's changes, so that shards notice when one of them has lost some. Every change goes
// to all shards of a table. Clients pass on the lowest count that has been acknowledged to them, so
// a shard that comes back with a lower count has been rolled back.
//
// An import counts as a change. Creation, alteration and eviction do not.
struct TableProgress {
  HighWaterMark applied;
  HighWaterMark durable;    // This many of the applied changes are durable.
  HighWaterMark confirmed;  // Every shard is known to have had this many.
};

// Where a table came from, and what the data directory holds of it.
struct TableHistory {
  // Returns when the table got its present name, on the scale of `id`.
  int64_t named() const { return std::max(id, renamed.load()); }

  // The log refers to the table by this. A later table has a higher id, and a preloaded one has 0.
  int64_t id = 0;
  // A number from the same series as the ids, taken when the table was last renamed, or 0.
  std::atomic<int64_t> renamed = 0;
  bool imported = false;
  // The device as it was asked for, such as "auto".
  std::string device;
  // The number of the last log entry that changed the table.
  std::atomic<int64_t> sequence = 0;
  // The number of the table's latest file, or 0, and what `sequence` was when that was written.
  std::atomic<int64_t> file = 0;
  int64_t file_sequence = 0;
};

// The state of the background work on a table. See upkeep.h.
struct TableUpkeep {
  std::atomic<int64_t> due = 0;  // This is a time on the table's clock.
  int64_t logged_clock = 0;      // The sweeper last logged the clock at this time.
  absl::Mutex shrinking;         // It is taken before the table's other locks.
};

}  // namespace sparseops
