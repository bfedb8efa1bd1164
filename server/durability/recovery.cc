// Opening a data directory: the snapshot's tables, then the log.
#include <algorithm>

#include "kernels/base/hash_map.h"
#include "server/durability/store.h"
#include "server/storage/codec.h"

namespace sparseops {
namespace {

absl::Status CheckCounts(std::initializer_list<int64_t> counts) {
  const auto is_valid = [](int64_t count) { return count >= 0 && count <= kMaxCount; };
  if (std::ranges::all_of(counts, is_valid)) return absl::OkStatus();
  return absl::DataLossError("a count or a time is out of range");
}

bool IsTableOrLog(std::string_view name) {
  return NumberOf(stored::kTableFile, name) || NumberOf(kLogFile, name);
}

// They were applied before any table with an id of `next_number` or more was put in place.
std::vector<RequestLedger::Entry> Migrate(std::span<const stored::Version1Request> requests,
                                          int64_t next_number) {
  std::vector<RequestLedger::Entry> entries;
  entries.reserve(requests.size());
  for (const auto& [hash, fingerprint, process, count, time] : requests) {
    entries.push_back({{hash[0], hash[1]}, fingerprint, process, count, time, 0, next_number - 1});
  }
  return entries;
}

// Version 1 counted only steps. One more says that the table is no longer as it was created.
absl::Status RestoreProgress(const Table& table, const std::optional<stored::Progress>& stored) {
  const auto [changes, confirmed] = stored.value_or(stored::Progress{table.step() + 1, 0});
  RETURN_IF_ERROR(CheckCounts({changes, confirmed}));
  table.progress().applied.Raise(changes);
  table.progress().safe.Raise(changes);
  table.progress().confirmed.Raise(confirmed);
  return absl::OkStatus();
}

}  // namespace

class Store::Recovery {
 public:
  Recovery(Store& store, const Replay& replay) : store_(store), replay_(replay) {}

  absl::Status Run() {
    RETURN_IF_ERROR(directory().Sync());  // the last server may have died before it did
    ASSIGN_OR_RETURN(const std::vector<std::string> names, directory().List());
    names_.insert(names.begin(), names.end());
    if (!names_.contains(stored::kSnapshotFile)) {
      if (std::ranges::any_of(names_, IsTableOrLog)) return Missing(stored::kSnapshotFile);
      RETURN_IF_ERROR(store_.log_.WriteHead());
      return store_.LastSnapshot();
    }
    RETURN_IF_ERROR(LoadSnapshot());
    RETURN_IF_ERROR(store_.log_.Replay(sequence_, [this](int64_t sequence, Fields& fields) {
      sequence_ = sequence;
      return fields ? ReplayRecord(fields) : absl::OkStatus();
    }));
    if (!lost_files_.empty()) return Missing(lost_files_.begin()->second);
    if (sequence_ < latest_in_tables_) {
      return absl::DataLossError(
          Cat(Quoted(directory().PathOf(NumberedName(kLogFile, sequence_ + 1))),
              " is missing: the snapshot needs the log up to record ", latest_in_tables_));
    }
    for (const auto& [id, known] : tables_) {
      known.table->StartClock(std::max(known.clock, known.table->Clock()));
    }
    RemoveLeftovers();
    if (version_ == 1)
      MigrateSnapshot().IgnoreError();  // on a full disk, the next snapshot does it
    return absl::OkStatus();
  }

 private:
  struct Known {
    TablePtr table;
    int64_t clock = 0;  // as of the snapshot, or its last log record
  };

  Directory& directory() const { return *store_.directory_; }

  absl::Status Missing(const std::string& name) const {
    return absl::DataLossError(Cat(Quoted(directory().PathOf(name)), " is missing"));
  }

  // Null if the file is gone, which is in order if the log goes on to drop or replace the table.
  absl::StatusOr<TablePtr> LoadTable(int64_t id, int64_t file, std::optional<uint64_t> origin) {
    RETURN_IF_ERROR(CheckCounts({file}));
    store_.next_number_ = std::max<int64_t>(store_.next_number_, file + 1);
    const std::string name = NumberedName(stored::kTableFile, file);
    if (!names_.contains(name)) {
      lost_files_[id] = name;
      return nullptr;
    }
    ASSIGN_OR_RETURN(RecordReader reader, RecordReader::Open(directory(), name));
    ASSIGN_OR_RETURN(TablePtr table, ReadTable(reader, replay_.make_table));
    table->SetOrigin(origin.value_or(table->origin()));
    table->history().file = file;
    latest_in_tables_ = std::max<int64_t>(latest_in_tables_, table->history().sequence);
    store_.stats_.snapshot_bytes += store_.file_bytes_[file] = reader.size();
    store_.Keep(*table);
    return table;
  }

  absl::Status Install(int64_t id, const TablePtr& table) {
    if (id == 0 || tables_.contains(id)) return absl::DataLossError("a table's id is not new");
    table->history().id = id;
    tables_[id].table = table;
    return store_.catalog_.Install({&table, 1}, Catalog::Replace::kNothing);
  }

  // Returns its version, or 0 if there is no such table.
  int64_t Remove(const std::string& name) {
    const absl::StatusOr<TablePtr> table = store_.catalog_.Find(name);
    if (!table.ok()) return 0;
    tables_.erase((*table)->history().id);
    store_.catalog_.Remove(name);
    return (*table)->version();
  }

  absl::Status CheckSnapshot(const stored::Snapshot& snapshot) const {
    const Shard shard = store_.shard_;
    if (shard != Shard{snapshot.shard_index, snapshot.shard_count}) {
      return absl::FailedPreconditionError(
          Cat("it holds shard ", snapshot.shard_index, "/", snapshot.shard_count,
              ", but the server runs with --shard ", shard.index, "/", shard.count));
    }
    for (const stored::SnapshotTable& table : snapshot.tables) {
      RETURN_IF_ERROR(CheckCounts({table.version, table.clock, table.lookups, table.misses}));
    }
    return CheckCounts({snapshot.sequence, snapshot.next_number});
  }

  absl::Status LoadSnapshot() {
    ASSIGN_OR_RETURN(RecordReader reader, RecordReader::Open(directory(), stored::kSnapshotFile));
    ASSIGN_OR_RETURN(const Fields fields, reader.Expect());
    const auto snapshot = FromFields<stored::Snapshot>(fields);
    RETURN_IF_ERROR(reader.InFile(snapshot.ok() ? CheckSnapshot(*snapshot) : snapshot.status()));
    version_ = fields.version();
    // Without the head, a directory that has lost its whole log would look complete.
    if (version_ > 1 && !names_.contains(kHeadFile)) return Missing(kHeadFile);
    snapshot_sequence_ = sequence_ = snapshot->sequence;
    store_.next_number_ = std::max<int64_t>(snapshot->next_number, 1);
    const auto& processes = snapshot->forgotten_processes;
    const auto& runs = snapshot->forgotten_runs;
    store_.ledger_.Add(snapshot->requests, {{processes.begin(), processes.end()},
                                            snapshot->forgotten_time,
                                            {runs.begin(), runs.end()}});
    store_.ledger_.Add(Migrate(snapshot->version_1_requests, store_.next_number_));
    for (const stored::SnapshotTable& entry : snapshot->tables) {
      ASSIGN_OR_RETURN(const TablePtr table, LoadTable(entry.id, entry.file, entry.origin));
      if (table == nullptr) continue;
      if (!entry.name.empty()) table->SetName(entry.name);
      table->history().renamed = entry.renamed;
      table->SetVersion(entry.version);
      table->history().imported = entry.imported.value_or(table->origin() != 0);
      table->counters().lookups = entry.lookups;
      table->counters().misses = entry.misses;
      RETURN_IF_ERROR(reader.InFile(RestoreProgress(*table, entry.progress)));
      RETURN_IF_ERROR(reader.InFile(Install(entry.id, table)));
      tables_[entry.id].clock = entry.clock;
    }
    return absl::OkStatus();
  }

  // The same contents in today's version, which vouches for the head.
  absl::Status MigrateSnapshot() {
    RETURN_IF_ERROR(store_.log_.WriteHead());
    ASSIGN_OR_RETURN(RecordReader reader, RecordReader::Open(directory(), stored::kSnapshotFile));
    ASSIGN_OR_RETURN(const Fields fields, reader.Expect());
    ASSIGN_OR_RETURN(const auto snapshot, FromFields<stored::Snapshot>(fields));
    return WriteRecordFile(directory(), stored::kSnapshotFile, ToRecord(snapshot));
  }

  absl::Status ReplayRecord(Fields fields) {
    ASSIGN_OR_RETURN(const auto record, FromFields<stored::LogRecord>(fields));
    for (const stored::TableAction& logged : record.actions) {
      RETURN_IF_ERROR(CheckCounts({logged.table, logged.clock}));
      store_.next_number_ = std::max<int64_t>(store_.next_number_, logged.table + 1);
      RETURN_IF_ERROR(
          std::visit([&](const auto& action) { return Redo(logged, action); }, logged.action));
      if (const auto known = tables_.find(logged.table); known != tables_.end()) {
        RETURN_IF_ERROR(RestoreProgress(*known->second.table, logged.progress));
      }
    }
    store_.ledger_.Add(record.request);
    store_.ledger_.Add(Migrate(record.version_1_request, store_.next_number_));
    return absl::OkStatus();
  }

  absl::Status Redo(const stored::TableAction& logged, const stored::Create& create) {
    ASSIGN_OR_RETURN(const TableSpec spec, stored::ToTableSpec(create.spec));
    ASSIGN_OR_RETURN(const TablePtr table, replay_.make_table(create.name, spec, create.device,
                                                              Table::Start::kInitialized, 0));
    table->SetOrigin(create.origin);
    table->StopClockAt(logged.clock);
    return Install(logged.table, table);
  }

  absl::Status Redo(const stored::TableAction& logged, const stored::Import& import) {
    lost_files_.erase(import.replaced);
    Remove(import.name);
    ASSIGN_OR_RETURN(const TablePtr table, LoadTable(logged.table, import.file, import.origin));
    if (table == nullptr) return absl::OkStatus();
    // Version 1 logged neither the name nor the version.
    const int64_t version = import.version.value_or(Remove(table->name()) + 1);
    RETURN_IF_ERROR(CheckCounts({version}));
    table->SetVersion(version);
    table->history().imported = true;
    return Install(logged.table, table);
  }

  absl::Status Redo(const stored::TableAction& logged, const stored::Rename& rename) {
    RETURN_IF_ERROR(CheckTableName(rename.name));
    RETURN_IF_ERROR(CheckCounts({rename.version, rename.number}));
    store_.next_number_ = std::max<int64_t>(store_.next_number_, rename.number + 1);
    lost_files_.erase(rename.replaced);
    Remove(rename.name);
    if (const auto known = tables_.find(logged.table); known != tables_.end()) {
      known->second.table->history().renamed = rename.number;
      store_.catalog_.Rename(known->second.table, rename.name, rename.version);
    }
    return absl::OkStatus();
  }

  absl::Status Redo(const stored::TableAction& logged, const stored::Drop& drop) {
    lost_files_.erase(logged.table);
    const auto known = tables_.find(logged.table);
    Remove(known != tables_.end() ? std::string(known->second.table->name()) : drop.name);
    return absl::OkStatus();
  }

  template <typename Action>
  absl::Status Redo(const stored::TableAction& logged, const Action& /*action*/) {
    // A change that was under way as its table was dropped or replaced reaches the log after that.
    const auto known = tables_.find(logged.table);
    if (known == tables_.end()) return absl::OkStatus();
    auto& [table, clock] = known->second;
    clock = std::max(clock, logged.clock);
    if (std::is_same_v<Action, stored::Tick> || sequence_ <= table->history().file_sequence) {
      return absl::OkStatus();
    }
    table->history().sequence = sequence_;
    table->StopClockAt(logged.clock);
    return Within(Cat("table ", Quoted(table->name())), replay_.apply(table, logged.action));
  }

  void RemoveLeftovers() {
    store_.log_.RemoveThrough(snapshot_sequence_);
    for (const std::string& name : names_) {
      const std::string_view stem = std::string_view(name).substr(0, name.rfind('.'));
      const bool unpublished =
          name.ends_with(kUnpublished) && (IsTableOrLog(stem) || stem == stored::kSnapshotFile ||
                                           stem == kHeadFile || stem == kSpareFile);
      const std::optional<int64_t> table = NumberOf(stored::kTableFile, name);
      if (unpublished || (table && !store_.file_bytes_.contains(*table))) {
        directory().Remove(name).IgnoreError();  // it only takes space
      }
    }
  }

  Store& store_;
  const Replay& replay_;
  std::set<std::string> names_;                // of the files
  HashMap<int64_t, Known> tables_;             // by id
  std::map<int64_t, std::string> lost_files_;  // by their tables' ids
  int64_t version_ = kFormatVersion;           // of the snapshot
  int64_t snapshot_sequence_ = 0;
  int64_t sequence_ = 0;
  int64_t latest_in_tables_ = 0;
};

absl::Status Store::Recover(const Replay& replay) { return Recovery(*this, replay).Run(); }

}  // namespace sparseops
