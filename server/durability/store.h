#pragma once

#include <map>
#include <set>

#include "absl/functional/function_ref.h"
#include "kernels/core/shard.h"
#include "server/durability/format.h"
#include "server/durability/table_file.h"
#include "server/storage/log.h"
#include "server/tables/catalog.h"

namespace sparseops {

// A data directory: a snapshot of the catalog and the ledger, and a log of the changes since.
// Thread-safe. Recovering is in recovery.cc, and the rest in store.cc.
class Store {
 public:
  // The references outlive it.
  Store(std::shared_ptr<Directory> directory, Shard shard, Catalog& catalog, RequestLedger& ledger,
        StorageStats& stats);

  struct Replay {
    TableMaker make_table;
    // Makes a change to the rows or the settings of one table.
    std::function<absl::Status(const TablePtr&, const stored::Action&)> apply;
  };
  // Comes first, and fills the catalog and the ledger. A damaged directory is left as it is.
  absl::Status Recover(const Replay& replay);

  Log& log() { return log_; }
  // Shared from a change's log record until it is applied, so a snapshot starts between changes.
  absl::Mutex& gate() { return gate_; }

  // For a table's id or file. Each is higher than all before it.
  int64_t NewNumber() { return next_number_++; }
  // Gives files to tables that are not shared yet. Keep or Discard must follow, after an error too.
  absl::Status Save(std::span<const TablePtr> tables, const Pause& pause);
  // As the log record that names the file is applied.
  void Keep(const Table& table);
  // Removes the file of a table that was never put in place, or whose end is safe in the log.
  void Discard(const Table& table);
  // Logs the tables' clocks.
  absl::Status Tick(std::span<const TablePtr> tables);

  // Writes the tables that have changed, and removes the files that this outdates. One at a time.
  absl::Status Snapshot(const Pause& pause);
  // The same when no more changes come, which leaves no log.
  absl::Status LastSnapshot();

  // These are for the thread that takes snapshots.
  struct Usage {
    int64_t snapshot_bytes;  // about what one would write
    int64_t outdated_bytes;  // and what it would then remove, apart from what it rewrites
    int64_t free_bytes;
  };
  absl::StatusOr<Usage> Measure() const;
  // The memory that the snapshot under way holds for rows that changed ahead of it.
  int64_t held_bytes() const { return held_bytes_; }

 private:
  class Recovery;

  struct TableFile {
    int64_t number;
    int64_t sequence;
  };

  using OnWritten = absl::FunctionRef<void(const TablePtr&, TableFile)>;
  // Lets go of each table once it is written, so that a dropped one is freed.
  absl::Status Write(std::vector<TablePtr> tables, const Pause& pause, OnWritten on_written);
  absl::StatusOr<TableFile> Write(const TablePtr& table, const Pause& pause, bool sync);
  void RemoveTableFile(int64_t number);

  const std::shared_ptr<Directory> directory_;
  const Shard shard_;
  Catalog& catalog_;
  RequestLedger& ledger_;
  StorageStats& stats_;
  Log log_;
  absl::Mutex gate_;
  std::atomic<int64_t> next_number_ = 1;
  std::atomic<int64_t> held_bytes_ = 0;

  mutable absl::Mutex mutex_;              // also for writing a shared table's TableHistory::file
  std::map<int64_t, int64_t> file_bytes_;  // of each table file
  std::set<int64_t> kept_files_;           // those that the snapshot or the log may name
};

}  // namespace sparseops
