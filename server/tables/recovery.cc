// Opening a data directory: the snapshot's tables, then the log.
#include <algorithm>

#include "kernels/core/hash_map.h"
#include "server/storage/codec.h"
#include "server/tables/store.h"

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

}  // namespace

class Store::Recovery {
 public:
  Recovery(Store& store, const Replay& replay) : store_(store), replay_(replay) {}

  absl::Status Run() {
    RETURN_IF_ERROR(directory().Sync());  // the last server may have died before it did
    ASSIGN_OR_RETURN(const std::vector<std::string> names, directory().List());
    if (std::ranges::count(names, std::string_view(stored::kSnapshotFile)) == 0) {
      if (std::ranges::none_of(names, IsTableOrLog)) return store_.LastSnapshot();
      return absl::DataLossError(
          Cat(Quoted(directory().PathOf(stored::kSnapshotFile)), " is missing"));
    }
    RETURN_IF_ERROR(LoadSnapshot());
    RETURN_IF_ERROR(store_.log_.Replay(sequence_, [this](int64_t sequence, Fields& fields) {
      sequence_ = sequence;
      return fields ? ReplayRecord(fields) : absl::OkStatus();
    }));
    if (sequence_ < latest_in_tables_) {
      return absl::DataLossError(
          Cat(Quoted(directory().PathOf(NumberedName(kLogFile, sequence_ + 1))),
              " is missing: the snapshot needs the log up to record ", latest_in_tables_));
    }
    for (const auto& [id, known] : tables_) {
      known.table->StartClock(std::max(known.snapshot_clock, known.table->Clock()));
    }
    RemoveLeftovers(names);
    return absl::OkStatus();
  }

 private:
  struct Known {
    TablePtr table;
    int64_t snapshot_clock = 0;
  };

  Directory& directory() const { return *store_.directory_; }

  absl::StatusOr<TablePtr> LoadTable(int64_t file) {
    RETURN_IF_ERROR(CheckCounts({file}));
    ASSIGN_OR_RETURN(RecordReader reader,
                     RecordReader::Open(directory(), NumberedName(stored::kTableFile, file)));
    ASSIGN_OR_RETURN(TablePtr table, ReadTable(reader, replay_.make_table));
    table->history().file = file;
    latest_in_tables_ = std::max<int64_t>(latest_in_tables_, table->history().sequence);
    store_.next_number_ = std::max<int64_t>(store_.next_number_, file + 1);
    store_.stats_.snapshot_bytes += store_.file_bytes_[file] = reader.size();
    store_.Keep(*table);
    return table;
  }

  absl::Status Install(int64_t id, const TablePtr& table, Catalog::Replace replace) {
    if (id == 0 || tables_.contains(id)) return absl::DataLossError("a table's id is not new");
    if (const auto old = store_.catalog_.Find(table->name()); old.ok()) {
      tables_.erase((*old)->history().id);
    }
    table->history().id = id;
    tables_[id].table = table;
    return store_.catalog_.Install({&table, 1}, replace);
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
    snapshot_sequence_ = sequence_ = snapshot->sequence;
    store_.next_number_ = std::max<int64_t>(snapshot->next_number, 1);
    store_.ledger_.Add(snapshot->requests, snapshot->forgotten, snapshot->forgotten_time);
    for (const stored::SnapshotTable& entry : snapshot->tables) {
      ASSIGN_OR_RETURN(const TablePtr table, LoadTable(entry.file));
      table->SetVersion(entry.version);
      table->counters().lookups = entry.lookups;
      table->counters().misses = entry.misses;
      RETURN_IF_ERROR(reader.InFile(Install(entry.id, table, Catalog::Replace::kNothing)));
      tables_[entry.id].snapshot_clock = entry.clock;
    }
    return absl::OkStatus();
  }

  absl::Status ReplayRecord(Fields fields) {
    ASSIGN_OR_RETURN(const auto record, FromFields<stored::LogRecord>(fields));
    for (const stored::TableAction& action : record.actions) RETURN_IF_ERROR(ReplayAction(action));
    store_.ledger_.Add(record.request);
    return absl::OkStatus();
  }

  absl::Status ReplayAction(const stored::TableAction& logged) {
    const auto& [id, clock, action] = logged;
    RETURN_IF_ERROR(CheckCounts({id, clock}));
    store_.next_number_ = std::max<int64_t>(store_.next_number_, id + 1);
    if (const auto* create = std::get_if<stored::Create>(&action)) {
      ASSIGN_OR_RETURN(const TableSpec spec, stored::ToTableSpec(create->spec));
      ASSIGN_OR_RETURN(const TablePtr table, replay_.make_table(create->name, spec, create->device,
                                                                Table::Start::kInitialized, 0));
      table->StopClockAt(clock);
      return Install(id, table, Catalog::Replace::kNothing);
    }
    if (const auto* import = std::get_if<stored::Import>(&action)) {
      ASSIGN_OR_RETURN(const TablePtr table, LoadTable(import->file));
      return Install(id, table, Catalog::Replace::kSameNames);
    }
    // A change that was under way as its table was dropped or replaced reaches the log after that.
    const auto known = tables_.find(id);
    if (known == tables_.end()) return absl::OkStatus();
    const TablePtr table = known->second.table;
    if (std::holds_alternative<stored::Drop>(action)) {
      tables_.erase(known);
      return store_.catalog_.Remove(table);
    }
    if (sequence_ <= table->history().file_sequence) return absl::OkStatus();
    table->history().sequence = sequence_;
    table->StopClockAt(clock);
    return Within(Cat("table ", Quoted(table->name())), replay_.apply(table, action));
  }

  void RemoveLeftovers(std::span<const std::string> names) {
    store_.log_.RemoveThrough(snapshot_sequence_);
    for (const std::string& name : names) {
      const std::string_view stem = std::string_view(name).substr(0, name.rfind('.'));
      const bool unpublished =
          name.ends_with(kUnpublished) &&
          (IsTableOrLog(stem) || stem == stored::kSnapshotFile || stem == kHeadFile);
      const std::optional<int64_t> table = NumberOf(stored::kTableFile, name);
      if (unpublished || (table && !store_.file_bytes_.contains(*table))) {
        directory().Remove(name).IgnoreError();  // it only takes space
      }
    }
  }

  Store& store_;
  const Replay& replay_;
  HashMap<int64_t, Known> tables_;  // by id
  int64_t snapshot_sequence_ = 0;
  int64_t sequence_ = 0;
  int64_t latest_in_tables_ = 0;
};

absl::Status Store::Recover(const Replay& replay) { return Recovery(*this, replay).Run(); }

}  // namespace sparseops
