#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <random>

#include "server/storage/directory.h"

namespace sparseops {

// A directory in memory that knows what has been synced, and fails when told to. It is thread-safe,
// and outlives its open files.
class FaultyDisk final : public Directory {
 public:
  // Counts writes, syncs, creations, renames and removals from 0, and fails those in [first, last].
  void Fail(int64_t first, int64_t last) { first_ = first, last_ = last; }
  int64_t operations() const { return operations_; }

  // Returns what a power loss would leave. Each sector and each name that was not synced survives
  // with the given chance.
  std::shared_ptr<FaultyDisk> AfterPowerLoss(std::mt19937& random, double chance) const;
  // Returns what a crash of the process would leave.
  std::shared_ptr<FaultyDisk> Copy() const;

  std::string& Contents(const std::string& name) { return names_.at(name)->data; }
  int64_t Bytes() const;

  // These are called before each write, with the name under which the file was created, and before
  // each sync of a file.
  std::function<void(const std::string&)> before_write;
  std::function<void()> before_sync;
  std::atomic<int64_t> free_bytes = int64_t{1} << 40;

  std::string PathOf(const std::string& name) const override { return "disk/" + name; }
  absl::StatusOr<std::vector<std::string>> List() const override;
  bool Has(const std::string& name) const override;
  absl::StatusOr<int64_t> FreeBytes() const override { return free_bytes.load(); }
  absl::StatusOr<std::unique_ptr<File>> Open(const std::string& name) override;
  absl::StatusOr<std::unique_ptr<File>> Create(const std::string& name) override;
  absl::Status Rename(const std::string& from, const std::string& to) override;
  absl::Status Remove(const std::string& name) override;
  absl::Status Sync() override;
  absl::Status SyncAll() override;

 private:
  class OpenFile;
  struct Node {
    std::string data;
    std::string synced;
  };
  using Names = std::map<std::string, std::shared_ptr<Node>>;

  absl::Status Operate();

  mutable std::mutex mutex_;
  Names names_;
  Names synced_names_;
  std::atomic<int64_t> operations_ = 0;
  std::atomic<int64_t> first_ = -1;
  std::atomic<int64_t> last_ = -1;
};

}  // namespace sparseops
