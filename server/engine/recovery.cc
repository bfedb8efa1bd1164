#include "server/engine/recovery.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "server/engine/replay.h"
#include "server/storage/codec.h"

namespace sparseops {
namespace {

bool IsTableOrLog(std::string_view name) {
  return NumberOf(stored::kTableFile, name) || NumberOf(kLogFile, name);
}

class Recovery {
 public:
  Recovery(Database& database, Directory& directory) : database_(database), directory_(directory) {}

  absl::Status Run() {
    RETURN_IF_ERROR(directory_.Sync());  // The last server may have died before it synced.
    ASSIGN_OR_RETURN(const std::vector<std::string> names, directory_.List());
    names_.insert(names.begin(), names.end());
    if (!names_.contains(stored::kSnapshotFile)) {
      if (std::ranges::any_of(names_, IsTableOrLog)) return Missing(stored::kSnapshotFile);
      RETURN_IF_ERROR(store_.log().WriteHead());
      return store_.LastSnapshot();
    }
    RETURN_IF_ERROR(ReadSnapshot());
    RETURN_IF_ERROR(ReadLog());
    for (const TablePtr& table : database_.catalog().List()) table->clock().Start();
    RemoveLeftovers();
    // If this fails, as on a full disk, the next snapshot has the same effect.
    if (snapshot_version_ == 1) MigrateSnapshot().IgnoreError();
    return absl::OkStatus();
  }

 private:
  absl::Status Missing(const std::string& name) const {
    return absl::DataLossError(Cat(Quoted(directory_.PathOf(name)), " is missing"));
  }

  absl::Status CheckSnapshot(const stored::Snapshot& snapshot) const {
    const Shard& shard = database_.placement().shard();
    if (shard != Shard{snapshot.shard_index, snapshot.shard_count}) {
      return absl::FailedPreconditionError(Cat("it holds shard ", snapshot.shard_index, "/",
                                               snapshot.shard_count,
                                               ", but the server runs with --shard ", shard));
    }
    for (const stored::SnapshotTable& table : snapshot.tables) {
      RETURN_IF_ERROR(
          stored::CheckCounts({table.version, table.clock, table.lookups, table.misses}));
    }
    return stored::CheckCounts({snapshot.sequence, snapshot.next_number});
  }

  // Fills the catalog and the ledger. The tables' clocks are stopped.
  absl::Status ReadSnapshot() {
    ASSIGN_OR_RETURN(EntryReader reader, EntryReader::Open(directory_, stored::kSnapshotFile));
    ASSIGN_OR_RETURN(const Fields fields, reader.Expect());
    const auto snapshot = FromFields<stored::Snapshot>(fields);
    RETURN_IF_ERROR(reader.InFile(snapshot.ok() ? CheckSnapshot(*snapshot) : snapshot.status()));
    snapshot_version_ = fields.version();
    // Without the head, a directory that has lost its whole log would look complete.
    if (snapshot_version_ > 1 && !names_.contains(kHeadFile)) return Missing(kHeadFile);
    snapshot_sequence_ = snapshot->sequence;
    store_.NoteNumber(snapshot->next_number - 1);
    const auto& processes = snapshot->forgotten_processes;
    const auto& runs = snapshot->forgotten_runs;
    database_.ledger().Add(snapshot->requests, {{processes.begin(), processes.end()},
                                                snapshot->forgotten_time,
                                                {runs.begin(), runs.end()}});
    database_.ledger().Add(stored::Upgrade(snapshot->version_1_requests, store_.last_number()));
    std::set<int64_t> ids = {0};
    for (const stored::SnapshotTable& listed : snapshot->tables) {
      if (!ids.insert(listed.id).second) return reader.InFile(stored::UsedIdError());
      RETURN_IF_ERROR(ReadListedTable(listed, reader));
    }
    return absl::OkStatus();
  }

  absl::Status ReadListedTable(const stored::SnapshotTable& listed, const EntryReader& snapshot) {
    ASSIGN_OR_RETURN(const TablePtr table, store_.Read(listed.file, listed.origin));
    if (table == nullptr) {
      missing_files_[listed.id] = listed.file;
      return absl::OkStatus();
    }
    needed_sequence_ = std::max(needed_sequence_, table->history().file_sequence);
    if (!listed.name.empty()) table->SetName(listed.name);
    table->SetVersion(listed.version);
    table->history().id = listed.id;
    table->history().renamed = listed.renamed;
    table->history().imported = listed.imported.value_or(table->origin() != 0);
    table->counters().lookups = listed.lookups;
    table->counters().misses = listed.misses;
    table->clock().StopAt(std::max(listed.clock, table->clock().Now()));
    RETURN_IF_ERROR(snapshot.InFile(stored::RestoreProgress(*table, listed.progress)));
    return snapshot.InFile(database_.catalog().Install({&table, 1}, Catalog::Replace::kNothing));
  }

  // Applies the entries after the snapshot, and checks that no file was missing.
  absl::Status ReadLog() {
    Replayer replayer(database_);
    int64_t last = snapshot_sequence_;
    RETURN_IF_ERROR(store_.log().Replay(snapshot_sequence_, [&](int64_t sequence, Fields fields) {
      last = sequence;
      // A void entry has no fields.
      return fields ? Apply(replayer, sequence, fields) : absl::OkStatus();
    }));
    if (!missing_files_.empty()) {
      return Missing(NumberedName(stored::kTableFile, missing_files_.begin()->second));
    }
    if (last >= needed_sequence_) return absl::OkStatus();
    return absl::DataLossError(Cat(Missing(NumberedName(kLogFile, last + 1)).message(),
                                   ": the snapshot needs the log up to record ", needed_sequence_));
  }

  absl::Status Apply(Replayer& replayer, int64_t sequence, Fields fields) {
    ASSIGN_OR_RETURN(const auto entry, FromFields<stored::LogEntry>(fields));
    // There are no lookups yet, so the tables that an import replaces can go before the new ones
    // are read. A restart then never needs the memory for both.
    for (const stored::TableAction& logged : entry.actions) {
      if (const auto* import = std::get_if<stored::Import>(&logged.action)) {
        // A drop without a table's id goes by the name.
        const stored::LogEntry drop = {.actions = {{.action = stored::Drop{import->name}}}};
        RETURN_IF_ERROR(replayer.Apply(sequence, drop));
      }
    }
    RETURN_IF_ERROR(replayer.Apply(sequence, entry));
    for (const stored::TableAction& logged : entry.actions) {
      if (const auto* import = std::get_if<stored::Import>(&logged.action)) {
        missing_files_.erase(import->replaced);
        if (!store_.HasFile(import->file)) missing_files_[logged.table] = import->file;
      } else if (const auto* rename = std::get_if<stored::Rename>(&logged.action)) {
        missing_files_.erase(rename->replaced);
      } else if (std::holds_alternative<stored::Drop>(logged.action)) {
        missing_files_.erase(logged.table);
      }
    }
    return absl::OkStatus();
  }

  // Rewrites the snapshot in the current format version, which promises that there is a head file.
  absl::Status MigrateSnapshot() {
    RETURN_IF_ERROR(store_.log().WriteHead());
    ASSIGN_OR_RETURN(EntryReader reader, EntryReader::Open(directory_, stored::kSnapshotFile));
    ASSIGN_OR_RETURN(const Fields fields, reader.Expect());
    ASSIGN_OR_RETURN(const auto snapshot, FromFields<stored::Snapshot>(fields));
    return WriteEntryFile(directory_, stored::kSnapshotFile, ToEntry(snapshot));
  }

  void RemoveLeftovers() {
    store_.log().RemoveThrough(snapshot_sequence_);
    for (const std::string& name : names_) {
      const std::string_view stem = std::string_view(name).substr(0, name.rfind('.'));
      const bool unpublished =
          name.ends_with(kUnpublished) && (IsTableOrLog(stem) || stem == stored::kSnapshotFile ||
                                           stem == kHeadFile || stem == kSpareFile);
      const std::optional<int64_t> table = NumberOf(stored::kTableFile, name);
      if (unpublished || (table && !store_.HasFile(*table))) {
        directory_.Remove(name).IgnoreError();  // A file that stays only takes space.
      }
    }
  }

  Database& database_;
  Directory& directory_;
  Store& store_ = *database_.store();
  std::set<std::string> names_;  // These are the files that the directory had at the start.
  // The missing files, by the ids of their tables. The log must go on to drop or replace each.
  std::map<int64_t, int64_t> missing_files_;
  int64_t snapshot_version_ = kFormatVersion;
  int64_t snapshot_sequence_ = 0;
  int64_t needed_sequence_ = 0;  // This is the last log entry that a table's file holds.
};

}  // namespace

absl::Status Recover(Database& database, const std::shared_ptr<Directory>& directory,
                     MemoryBudget& memory) {
  // Replay grows tables at other moments than the calls did, yet whatever fitted then must open
  // now. So it borrows the memory that is set aside for calls, which do not need it yet.
  const int64_t loan = std::min(memory.limit() / 4, INT64_MAX - memory.limit());
  memory.Release(loan);
  const absl::Cleanup repay = [&] { memory.Release(-loan); };
  database.OpenStore(directory);
  return Recovery(database, *directory).Run();
}

}  // namespace sparseops
