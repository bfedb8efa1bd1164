#pragma once

#include <map>
#include <set>

#include "absl/functional/function_ref.h"
#include "server/durability/format.h"
#include "server/durability/table_file.h"
#include "server/storage/log.h"
#include "server/tables/catalog.h"

namespace sparseops {

// A data directory, which holds a snapshot of the catalog and the ledger, and a log of the changes
// since then. format.h describes its files. It must be recovered before anything else uses it.
// After that it is thread-safe.
class Store {
 public:
  // The references outlive it.
  Store(std::shared_ptr<Directory> directory, const Placement& placement, Catalog& catalog,
        RequestLedger& ledger, StorageStats& stats);

  Log& log() { return log_; }
  // A change shares this from when it is logged until it has been applied. A snapshot takes it
  // exclusively, and so starts between two changes.
  absl::Mutex& gate() ABSL_LOCK_RETURNED(gate_) { return gate_; }

  // Returns a number for a table's id or file, which is higher than all before it.
  int64_t NewNumber() { return ++last_number_; }
  int64_t last_number() const { return last_number_; }
  // Notes a number that stored data uses. Nothing may call NewNumber meanwhile.
  void NoteNumber(int64_t number) { last_number_ = std::max(last_number(), number); }

  // Reads a table from the file of this number. `origin` overrides the one in the file. Returns
  // null if the file is gone, which is in order if the log goes on to drop or replace the table.
  absl::StatusOr<TablePtr> Read(int64_t file, std::optional<uint64_t> origin);
  // Returns whether it has read or written the table file of this number, and still has it.
  bool HasFile(int64_t file) const;
  // Writes a file for each table. The tables are not shared yet. Keep or Discard must follow for
  // each, even after an error.
  absl::Status Save(std::span<const TablePtr> tables, const Pause& pause);
  // Notes that the log names the table's file, so that a later snapshot may outdate it.
  void Keep(const Table& table);
  // Removes the file of a table that was never put in place, or whose removal is durable in the
  // log.
  void Discard(const Table& table);
  // Logs the tables' clocks, so that a crash does not prolong a ttl.
  absl::Status Tick(std::span<const TablePtr> tables);

  // Writes the tables that have changed, and removes the files that this outdates. Only one
  // snapshot may run at a time.
  absl::Status Snapshot(const Pause& pause);
  // Does the same when no more changes will come, and leaves no log.
  absl::Status LastSnapshot();

  struct Usage {
    int64_t snapshot_bytes;  // A snapshot would write about this much.
    int64_t outdated_bytes;  // It would remove this much, beside what it rewrites.
    int64_t free_bytes;
  };
  // It must not run during a snapshot.
  absl::StatusOr<Usage> Measure() const;
  // Returns the memory that a running snapshot holds for rows that changed ahead of it.
  int64_t held_bytes() const { return held_bytes_; }

 private:
  struct TableFile {
    int64_t number;
    int64_t sequence;
  };

  using OnWritten = absl::FunctionRef<void(const TablePtr&, TableFile)>;
  // It lets go of each table once that is written, so that a dropped table can be freed.
  absl::Status Write(std::vector<TablePtr> tables, const Pause& pause, OnWritten on_written);
  void RemoveTableFile(int64_t number);

  const std::shared_ptr<Directory> directory_;
  const Placement& placement_;
  Catalog& catalog_;
  RequestLedger& ledger_;
  StorageStats& stats_;
  Log log_;
  absl::Mutex gate_;
  std::atomic<int64_t> last_number_ = 0;
  std::atomic<int64_t> held_bytes_ = 0;

  mutable absl::Mutex mutex_;
  // The size of each table file, by its number.
  std::map<int64_t, int64_t> file_bytes_ ABSL_GUARDED_BY(mutex_);
  // The table files that the snapshot or the log may name.
  std::set<int64_t> kept_files_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sparseops
