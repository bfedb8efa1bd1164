// Reading a data directory back: first the snapshot's tables, then the log.
#pragma once

#include <map>
#include <set>

#include "server/durability/store.h"

namespace sparseops {

// Opens the directory of a new Store. Call LoadSnapshot, ReadLog and Finish in turn, on one thread.
// A damaged directory is refused, and left as it is. The store and the factory outlive it.
class Recovery {
 public:
  Recovery(Store& store, const TableFactory& factory) : store_(store), factory_(factory) {}

  // Fills the catalog and the ledger from the snapshot, or starts a new directory. The tables'
  // clocks stay stopped until Finish.
  absl::Status LoadSnapshot();
  // Passes each log entry after the snapshot, with its number, to `apply`.
  absl::Status ReadLog(absl::FunctionRef<absl::Status(int64_t, const stored::LogEntry&)> apply);
  // Checks that nothing was missing, and removes the files that are no longer needed.
  absl::Status Finish();

 private:
  absl::Status Missing(const std::string& name) const;
  absl::Status CheckSnapshot(const stored::Snapshot& snapshot) const;
  absl::Status LoadTable(const stored::SnapshotTable& listed, const EntryReader& snapshot);
  void NoteMissingFiles(const stored::TableAction& logged);
  absl::Status MigrateSnapshot();
  void RemoveLeftovers();

  Store& store_;
  const TableFactory& factory_;
  Directory& directory_ = store_.directory();
  std::set<std::string> names_;  // These are the files that the directory had at the start.
  // The missing files, by the ids of their tables. The log must go on to drop or replace each.
  std::map<int64_t, int64_t> missing_files_;
  int64_t snapshot_version_ = kFormatVersion;
  int64_t snapshot_sequence_ = 0;
  int64_t sequence_ = 0;         // This is the last log entry that has been read.
  int64_t needed_sequence_ = 0;  // This is the last one that a table's file holds.
};

}  // namespace sparseops
