#include "server/tables/store.h"

#include "absl/cleanup/cleanup.h"
#include "kernels/core/hash_map.h"
#include "server/storage/codec.h"

namespace sparseops {
namespace {

bool IsStored(const Table& table) { return table.history().id != 0; }

bool HasCurrentFile(const Table& table) {
  const TableHistory& history = table.history();
  return history.file != 0 && history.file_sequence == history.sequence;
}

}  // namespace

Store::Store(std::shared_ptr<Directory> directory, Shard shard, Catalog& catalog,
             RequestLedger& ledger, StorageStats& stats)
    : directory_(std::move(directory)),
      shard_(shard),
      catalog_(catalog),
      ledger_(ledger),
      stats_(stats),
      log_(*directory_, stats) {}

absl::StatusOr<Store::TableFile> Store::Write(const TablePtr& table, const Pause& pause) {
  const int64_t number = next_number_++;
  ASSIGN_OR_RETURN(const std::unique_ptr<RecordWriter> file,
                   RecordWriter::Create(*directory_, NumberedName(stored::kTableFile, number)));
  SnapshotCut cut(table, held_bytes_);
  if (const absl::Status status = WriteTable(*file, *table, cut, pause); !status.ok()) {
    RemoveTableFile(number);  // it may have got its name
    return status;
  }
  const absl::MutexLock lock(&mutex_);
  stats_.snapshot_bytes += file_bytes_[number] = file->size();
  return TableFile{number, cut.summary().sequence};
}

void Store::RemoveTableFile(int64_t number) {
  directory_->Remove(NumberedName(stored::kTableFile, number)).IgnoreError();  // or at start-up
  const absl::MutexLock lock(&mutex_);
  if (const auto file = file_bytes_.extract(number)) stats_.snapshot_bytes -= file.mapped();
}

absl::Status Store::Save(const TablePtr& table, const Pause& pause) {
  Adopt(*table);
  ASSIGN_OR_RETURN(const TableFile file, Write(table, pause));
  table->history().file = file.number;
  return absl::OkStatus();
}

void Store::Keep(const Table& table) {
  const absl::MutexLock lock(&mutex_);
  kept_files_.push_back(table.history().file);
}

void Store::Discard(const Table& table) {
  if (table.history().file != 0) RemoveTableFile(table.history().file);
}

absl::Status Store::Snapshot(const Pause& pause) {
  stored::Snapshot snapshot = {shard_.index, shard_.count};
  std::vector<TablePtr> tables;
  RequestLedger::Contents ledger;
  std::vector<int64_t> old_files;
  {
    const absl::MutexLock between_changes(&gate_);
    ASSIGN_OR_RETURN(snapshot.sequence, log_.EndFile());
    tables = catalog_.List();
    ledger = ledger_.Copy();
    const absl::MutexLock lock(&mutex_);
    old_files = kept_files_;
  }
  std::erase_if(tables, [](const TablePtr& table) { return !IsStored(*table); });

  std::vector<std::pair<std::weak_ptr<Table>, TableFile>> written;
  absl::Cleanup remove_written = [&] {
    for (const auto& [table, file] : written) RemoveTableFile(file.number);
  };
  for (TablePtr& table : tables) {
    int64_t file = table->history().file;
    if (!HasCurrentFile(*table)) {
      ASSIGN_OR_RETURN(const TableFile fresh, Write(table, pause));
      file = written.emplace_back(table, fresh).second.number;
    }
    snapshot.tables.push_back({table->history().id, file, table->version(), table->Clock(),
                               table->counters().lookups, table->counters().misses});
    table.reset();  // so that a dropped one is freed
  }
  RETURN_IF_ERROR(log_.Sync());  // the files hold later changes, which the log must not lose

  snapshot.next_number = next_number_;
  snapshot.requests = ledger.applied;
  snapshot.forgotten = ledger.forgotten;
  snapshot.forgotten_time = ledger.forgotten_time;
  ASSIGN_OR_RETURN(const auto snapshot_file,
                   RecordWriter::Create(*directory_, stored::kSnapshotFile));
  RETURN_IF_ERROR(snapshot_file->Append(ToRecord(snapshot)));
  const absl::Status status = snapshot_file->Publish();
  // After an error, a power loss may leave either snapshot, so both keep their files.
  if (snapshot_file->published()) {
    std::move(remove_written).Cancel();
    const absl::MutexLock lock(&mutex_);
    for (const auto& [table, file] : written) kept_files_.push_back(file.number);
  }
  RETURN_IF_ERROR(status);

  for (const auto& [maybe_table, file] : written) {
    if (const TablePtr table = maybe_table.lock()) {
      table->history().file = file.number;
      table->history().file_sequence = file.sequence;
    }
  }
  log_.RemoveThrough(snapshot.sequence);
  HashSet<int64_t> outdated(old_files.begin(), old_files.end());
  for (const stored::SnapshotTable& table : snapshot.tables) outdated.erase(table.file);
  for (const int64_t file : outdated) RemoveTableFile(file);
  const absl::MutexLock lock(&mutex_);
  std::erase_if(kept_files_, [&](int64_t file) { return outdated.contains(file); });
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
  for (const TablePtr& table : catalog_.List()) {
    in_use.insert(table->history().file);
    if (!IsStored(*table) || HasCurrentFile(*table)) continue;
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
