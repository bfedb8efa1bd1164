#include "server/engine/recovery.h"

#include <algorithm>

#include "server/storage/codec.h"

namespace sparseops {
namespace {

bool IsTableOrLog(std::string_view name) {
  return NumberOf(stored::kTableFile, name) || NumberOf(kLogFile, name);
}

}  // namespace

absl::Status Recovery::Missing(const std::string& name) const {
  return absl::DataLossError(Cat(Quoted(directory_.PathOf(name)), " is missing"));
}

absl::Status Recovery::CheckSnapshot(const stored::Snapshot& snapshot) const {
  if (store_.shard() != Shard{snapshot.shard_index, snapshot.shard_count}) {
    return absl::FailedPreconditionError(
        Cat("it holds shard ", snapshot.shard_index, "/", snapshot.shard_count,
            ", but the server runs with --shard ", store_.shard()));
  }
  for (const stored::SnapshotTable& table : snapshot.tables) {
    RETURN_IF_ERROR(stored::CheckCounts({table.version, table.clock, table.lookups, table.misses}));
  }
  return stored::CheckCounts({snapshot.sequence, snapshot.next_number});
}

absl::Status Recovery::LoadSnapshot() {
  RETURN_IF_ERROR(directory_.Sync());  // The last server may have died before it synced.
  ASSIGN_OR_RETURN(const std::vector<std::string> names, directory_.List());
  names_.insert(names.begin(), names.end());
  if (!names_.contains(stored::kSnapshotFile)) {
    if (std::ranges::any_of(names_, IsTableOrLog)) return Missing(stored::kSnapshotFile);
    RETURN_IF_ERROR(store_.log().WriteHead());
    return store_.LastSnapshot();
  }

  ASSIGN_OR_RETURN(EntryReader reader, EntryReader::Open(directory_, stored::kSnapshotFile));
  ASSIGN_OR_RETURN(const Fields fields, reader.Expect());
  const auto snapshot = FromFields<stored::Snapshot>(fields);
  RETURN_IF_ERROR(reader.InFile(snapshot.ok() ? CheckSnapshot(*snapshot) : snapshot.status()));
  snapshot_version_ = fields.version();
  // Without the head, a directory that has lost its whole log would look complete.
  if (snapshot_version_ > 1 && !names_.contains(kHeadFile)) return Missing(kHeadFile);
  snapshot_sequence_ = sequence_ = snapshot->sequence;
  store_.NoteNumber(snapshot->next_number - 1);
  const auto& processes = snapshot->forgotten_processes;
  const auto& runs = snapshot->forgotten_runs;
  store_.ledger().Add(
      snapshot->requests,
      {{processes.begin(), processes.end()}, snapshot->forgotten_time, {runs.begin(), runs.end()}});
  store_.ledger().Add(stored::Upgrade(snapshot->version_1_requests, store_.last_number()));
  std::set<int64_t> ids = {0};
  for (const stored::SnapshotTable& listed : snapshot->tables) {
    if (!ids.insert(listed.id).second) return reader.InFile(stored::UsedIdError());
    RETURN_IF_ERROR(LoadTable(listed, reader));
  }
  return absl::OkStatus();
}

absl::Status Recovery::LoadTable(const stored::SnapshotTable& listed, const EntryReader& snapshot) {
  ASSIGN_OR_RETURN(const TablePtr table, store_.Read(listed.file, listed.origin, factory_));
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
  return snapshot.InFile(store_.catalog().Install({&table, 1}, Catalog::Replace::kNothing));
}

absl::Status Recovery::ReadLog(
    absl::FunctionRef<absl::Status(int64_t, const stored::LogEntry&)> apply) {
  return store_.log().Replay(sequence_, [&](int64_t sequence, Fields fields) -> absl::Status {
    sequence_ = sequence;
    if (!fields) return absl::OkStatus();  // The entry is void.
    ASSIGN_OR_RETURN(const auto entry, FromFields<stored::LogEntry>(fields));
    RETURN_IF_ERROR(apply(sequence, entry));
    for (const stored::TableAction& logged : entry.actions) NoteMissingFiles(logged);
    return absl::OkStatus();
  });
}

void Recovery::NoteMissingFiles(const stored::TableAction& logged) {
  if (const auto* import = std::get_if<stored::Import>(&logged.action)) {
    missing_files_.erase(import->replaced);
    if (!store_.HasFile(import->file)) missing_files_[logged.table] = import->file;
  } else if (const auto* rename = std::get_if<stored::Rename>(&logged.action)) {
    missing_files_.erase(rename->replaced);
  } else if (std::holds_alternative<stored::Drop>(logged.action)) {
    missing_files_.erase(logged.table);
  }
}

absl::Status Recovery::Finish() {
  if (!missing_files_.empty()) {
    return Missing(NumberedName(stored::kTableFile, missing_files_.begin()->second));
  }
  if (sequence_ < needed_sequence_) {
    return absl::DataLossError(Cat(Quoted(directory_.PathOf(NumberedName(kLogFile, sequence_ + 1))),
                                   " is missing: the snapshot needs the log up to record ",
                                   needed_sequence_));
  }
  for (const TablePtr& table : store_.catalog().List()) table->clock().Start();
  RemoveLeftovers();
  // If this fails, as on a full disk, the next snapshot has the same effect.
  if (snapshot_version_ == 1) MigrateSnapshot().IgnoreError();
  return absl::OkStatus();
}

// Rewrites the snapshot in the current format version, which promises that there is a head file.
absl::Status Recovery::MigrateSnapshot() {
  RETURN_IF_ERROR(store_.log().WriteHead());
  ASSIGN_OR_RETURN(EntryReader reader, EntryReader::Open(directory_, stored::kSnapshotFile));
  ASSIGN_OR_RETURN(const Fields fields, reader.Expect());
  ASSIGN_OR_RETURN(const auto snapshot, FromFields<stored::Snapshot>(fields));
  return WriteEntryFile(directory_, stored::kSnapshotFile, ToEntry(snapshot));
}

void Recovery::RemoveLeftovers() {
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

}  // namespace sparseops
