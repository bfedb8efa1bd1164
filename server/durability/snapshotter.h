#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "server/durability/pacer.h"
#include "server/durability/store.h"

namespace sparseops {

// Takes snapshots on a thread of its own, so that the log stays bounded. It is thread-safe.
class Snapshotter {
 public:
  struct Options {
    // How much log to write between snapshots. By default it depends on the size of the tables.
    std::optional<int64_t> log_bytes;
    // How much memory a snapshot may hold for rows that change before it has reached them.
    int64_t max_held_bytes;
    std::function<Pacer()> new_pacer;
  };

  // The references outlive it.
  Snapshotter(Store& store, StorageStats& stats, Options options);
  // Abandons a snapshot that is under way.
  ~Snapshotter();

  // Waits while changes are too far ahead of a running snapshot. Call it before a change, holding
  // no lock.
  void Throttle();
  // Takes a snapshot on the calling thread.
  absl::Status Take();

 private:
  void Run();
  absl::Status TakeIfDue();
  bool IsBehind(double share_of_limits) const;

  Store& store_;
  StorageStats& stats_;
  const Options options_;

  std::atomic<int64_t> log_limit_ = INT64_MAX;
  int64_t measured_at_ = -1;  // This was StorageStats::appended_bytes at the last check.
  std::atomic<int64_t> log_at_start_ = 0;
  std::atomic<bool> running_ = false;
  std::atomic<bool> stopping_ = false;
  absl::Mutex taking_;  // It is held for the whole of a snapshot.
  absl::Mutex mutex_;   // It only serves `wake_`.
  absl::CondVar wake_;
  std::jthread thread_;
};

}  // namespace sparseops
