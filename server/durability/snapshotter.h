#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "server/durability/pacer.h"
#include "server/durability/store.h"

namespace sparseops {

// Takes snapshots in the background, so that the log stays bounded. Thread-safe.
class Snapshotter {
 public:
  struct Options {
    std::optional<int64_t> log_bytes;  // between snapshots; by default it follows the tables
    int64_t max_held_bytes;            // for the rows that change ahead of a snapshot
  };

  // The references outlive it.
  Snapshotter(Store& store, StorageStats& stats, Options options, std::function<Pacer()> new_pacer);
  // Abandons a snapshot under way.
  ~Snapshotter();

  // Call it before a change, holding nothing. It waits while changes are too far ahead.
  void WaitForRoom();
  // Takes one on this thread.
  absl::Status Take();

 private:
  void Run();
  absl::Status TakeIfDue();
  bool IsBehind(double share_of_limits) const;

  Store& store_;
  StorageStats& stats_;
  const Options options_;
  const std::function<Pacer()> new_pacer_;
  std::atomic<int64_t> log_limit_ = INT64_MAX;
  int64_t measured_at_ = -1;  // StorageStats::appended_bytes
  std::atomic<int64_t> log_at_start_ = 0;
  std::atomic<bool> running_ = false;
  std::atomic<bool> stopping_ = false;
  absl::Mutex taking_;
  absl::Mutex mutex_;
  absl::CondVar wake_;
  std::jthread thread_;
};

}  // namespace sparseops
