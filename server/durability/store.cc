#include "server/durability/store.h"

#include "absl/cleanup/cleanup.h"
#include "kernels/base/hash_map.h"
#include "server/storage/codec.h"

namespace sparseops {
namespace {

bool IsStored(const Table& table) { return table.history().id != 0; }

bool HasCurrentFile(const Table& table) {
  const TableHistory& history = table.history();
  return history.file != 0 && history.file_sequence == history.sequence;
}

stored::SnapshotTable Describe(const Table& table, int64_t file) {
  return {table.history().id,
          file,
          table.version(),
          table.clock().Now(),
          table.counters().lookups,
          table.counters().misses,
          table.origin(),
          table.history().imported,
          stored::ProgressOf(table),
          table.history().renamed};
}

}  // namespace

Store::Store(std::shared_ptr<Directory> directory, const Placement& placement, Catalog& catalog,
             RequestLedger& ledger, StorageStats& stats)
    : directory_(std::move(directory)),
      placement_(placement),
      catalog_(catalog),
      ledger_(ledger),
      stats_(stats),
      log_(*directory_, stats) {}

absl::StatusOr<TablePtr> Store::Read(int64_t file, std::optional<uint64_t> origin) {
  RETURN_IF_ERROR(stored::CheckCounts({file}));
  NoteNumber(file);
  const std::string name = NumberedName(stored::kTableFile, file);
  if (!directory_->Has(name)) return nullptr;
  ASSIGN_OR_RETURN(EntryReader reader, EntryReader::Open(*directory_, name));
  ASSIGN_OR_RETURN(TablePtr table, ReadTable(reader, placement_));
  table->SetOrigin(origin.value_or(table->origin()));
  table->history().file = file;
  const absl::MutexLock lock(&mutex_);
  stats_.snapshot_bytes += file_bytes_[file] = reader.size();
  kept_files_.insert(file);
  return table;
}

bool Store::HasFile(int64_t file) const {
  const absl::MutexLock lock(&mutex_);
  return file_bytes_.contains(file);
}

absl::Status Store::Write(std::vector<TablePtr> tables, const Pause& pause, OnWritten on_written) {
  constexpr size_t kMaxSyncedInTurn = 64;
  const bool in_turn = tables.size() <= kMaxSyncedInTurn;
  for (TablePtr& next : tables) {
    const TablePtr table = std::move(next);
    const int64_t number = NewNumber();
    ASSIGN_OR_RETURN(const std::unique_ptr<EntryWriter> file,
                     EntryWriter::Create(*directory_, NumberedName(stored::kTableFile, number)));
    SnapshotCut cut(table, held_bytes_);
    RETURN_IF_ERROR(WriteTable(*file, cut, pause));
    if (absl::Status status = file->Publish(/*sync=*/in_turn); !status.ok()) {
      RemoveTableFile(number);  // The file may have got its final name all the same.
      return status;
    }
    on_written(table, {number, cut.header().sequence});
    const absl::MutexLock lock(&mutex_);
    stats_.snapshot_bytes += file_bytes_[number] = file->size();
  }
  return in_turn ? absl::OkStatus() : directory_->SyncAll();
}

void Store::RemoveTableFile(int64_t number) {
  // If this fails, the next start removes the file.
  directory_->Remove(NumberedName(stored::kTableFile, number)).IgnoreError();
  const absl::MutexLock lock(&mutex_);
  kept_files_.erase(number);
  if (const auto file = file_bytes_.extract(number)) stats_.snapshot_bytes -= file.mapped();
}

absl::Status Store::Save(std::span<const TablePtr> tables, const Pause& pause) {
  return Write({tables.begin(), tables.end()}, pause,
               [](const TablePtr& table, TableFile file) { table->history().file = file.number; });
}

void Store::Keep(const Table& table) {
  const absl::MutexLock lock(&mutex_);
  kept_files_.insert(table.history().file);
}

void Store::Discard(const Table& table) {
  if (const int64_t file = table.history().file; file != 0) RemoveTableFile(file);
}

absl::Status Store::Tick(std::span<const TablePtr> tables) {
  stored::LogEntry entry;
  for (const TablePtr& table : tables) {
    entry.actions.push_back(
        {table->history().id, table->clock().Now(), stored::Tick(), stored::ProgressOf(*table)});
  }
  const absl::ReaderMutexLock no_snapshot_starts(&gate_);
  return log_.Append(ToEntry(entry)).status();
}

absl::Status Store::Snapshot(const Pause& pause) {
  stored::Snapshot snapshot = {placement_.shard().index, placement_.shard().count};
  std::vector<TablePtr> tables;
  // The tables' names by their ids. Any later renaming is in the log.
  HashMap<int64_t, std::string> names;
  RequestLedger::Contents ledger;
  std::set<int64_t> outdated;
  {
    const absl::MutexLock between_changes(&gate_);
    ASSIGN_OR_RETURN(snapshot.sequence, log_.EndFile());
    tables = catalog_.List(IsStored);
    for (const TablePtr& table : tables) names[table->history().id] = table->name();
    ledger = ledger_.Copy();
    const absl::MutexLock lock(&mutex_);
    outdated = kept_files_;
  }

  std::vector<TablePtr> changed;
  for (const TablePtr& table : std::exchange(tables, {})) {
    if (HasCurrentFile(*table)) {
      snapshot.tables.push_back(Describe(*table, table->history().file));
    } else {
      changed.push_back(table);
    }
  }
  std::vector<std::pair<std::weak_ptr<Table>, TableFile>> written;
  absl::Cleanup remove_written = [&] {
    for (const auto& [table, file] : written) RemoveTableFile(file.number);
  };
  RETURN_IF_ERROR(Write(std::move(changed), pause, [&](const TablePtr& table, TableFile file) {
    written.emplace_back(table, file);
    snapshot.tables.push_back(Describe(*table, file.number));
  }));
  // The files may hold changes from after the snapshot began. Those must have been applied whole,
  // and must be durable in the log.
  RETURN_IF_ERROR(log_.health());
  RETURN_IF_ERROR(log_.Sync());

  for (stored::SnapshotTable& table : snapshot.tables) table.name = names[table.id];
  snapshot.next_number = last_number_ + 1;
  snapshot.requests = ledger.applied;
  snapshot.forgotten_processes = ledger.forgotten.processes;
  snapshot.forgotten_time = ledger.forgotten.time;
  snapshot.forgotten_runs = ledger.forgotten.runs;
  ASSIGN_OR_RETURN(const auto snapshot_file,
                   EntryWriter::Create(*directory_, stored::kSnapshotFile));
  RETURN_IF_ERROR(snapshot_file->Append(ToEntry(snapshot)));
  const absl::Status status = snapshot_file->Publish();
  // After an error, a power loss may leave either snapshot, so both keep their files.
  if (snapshot_file->published()) {
    std::move(remove_written).Cancel();
    const absl::MutexLock lock(&mutex_);
    for (const auto& [table, file] : written) kept_files_.insert(file.number);
  }
  RETURN_IF_ERROR(status);

  for (const auto& [maybe_table, file] : written) {
    if (const TablePtr table = maybe_table.lock()) {
      table->history().file = file.number;
      table->history().file_sequence = file.sequence;
    }
  }
  log_.RemoveThrough(snapshot.sequence);
  for (const stored::SnapshotTable& table : snapshot.tables) outdated.erase(table.file);
  for (const int64_t file : outdated) RemoveTableFile(file);
  return absl::OkStatus();
}

absl::Status Store::LastSnapshot() {
  RETURN_IF_ERROR(Snapshot([] { return absl::OkStatus(); }));
  log_.RemoveAll();
  return absl::OkStatus();
}

absl::StatusOr<Store::Usage> Store::Measure() const {
  Usage usage = {static_cast<int64_t>(ledger_.size() * sizeof(RequestLedger::Entry)),
                 stats_.log_bytes};
  ASSIGN_OR_RETURN(usage.free_bytes, directory_->FreeBytes());
  HashSet<int64_t> in_use;
  for (const TablePtr& table : catalog_.List(IsStored)) {
    in_use.insert(table->history().file);
    if (HasCurrentFile(*table)) continue;
    const int64_t key_bytes = table->keyed() ? sizeof(Recency::Entry) : 0;
    usage.snapshot_bytes += table->size() * (table->layout().record_bytes + key_bytes);
  }
  const absl::MutexLock lock(&mutex_);
  for (const int64_t file : kept_files_) {
    if (!in_use.contains(file)) usage.outdated_bytes += file_bytes_.at(file);
  }
  return usage;
}

}  // namespace sparseops
