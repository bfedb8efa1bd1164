#include "server/durability/commit.h"

#include "kernels/base/memory_meter.h"
#include "kernels/base/work_scope.h"
#include "server/storage/codec.h"

namespace sparseops {

absl::StatusOr<Transaction> Transaction::Begin(Store* store, RequestLedger::Claim& claim,
                                               std::span<const TablePtr> tables,
                                               const Streams& streams) {
  ASSIGN_OR_RETURN(TableLocks locks, TableLocks::Take(TableLocks::Kind::kWriter, tables, streams));
  return Transaction(store, claim, streams, std::move(locks));
}

absl::Status Transaction::Commit(Change& change, std::span<const TablePtr> written) {
  for (const TablePtr& table : written) {
    if (table->read_only()) return ReadOnlyError(table->name());
    table->BeginChange(change.counts());
  }
  absl::Status status = Refusable([&] {
    RETURN_IF_ERROR(change.Reserve(streams_));
    RETURN_IF_ERROR(streams_.Finish());
    RETURN_IF_ERROR(TableLocks::AwaitLongReads(written));
    // A change that is still wanted here comes before all that its client sends after giving it up.
    RETURN_IF_ERROR(WorkScope::BeginEffects());
    const WorkScope::Uninterruptible from_here_on;
    return store_ ? LogAndApply(change, written) : Apply(change, written);
  });
  if (!status.ok()) change.Cancel();
  return status;
}

absl::Status Transaction::LogAndApply(Change& change, std::span<const TablePtr> written) {
  stored::LogRecord record = {.request = claim_.pending()};
  bool makes_room = true;
  for (auto& [table, action] : change.Describe()) {
    makes_room &= std::holds_alternative<stored::Drop>(action) ||
                  std::holds_alternative<stored::Alter>(action);
    // A change to the catalog holds no writer lock, and happens at no time of the table's own.
    const bool locked = !written.empty();
    const stored::Progress progress = {
        locked ? table->change_count() : table->progress().applied.get(),
        table->progress().confirmed.get()};
    record.actions.push_back(
        {table->history().id, locked ? table->change_time() : 0, std::move(action), progress});
  }
  if (record.actions.empty()) return Apply(change, written);

  const Record encoded = ToRecord(record);
  MemoryMeter::StopRefusing();
  const absl::ReaderMutexLock no_snapshot_starts(&store_->gate());
  ASSIGN_OR_RETURN(const Log::Entry entry, store_->log().Append(encoded, makes_room));
  absl::Status status = Apply(change, written);
  if (status.ok()) {
    for (const TablePtr& table : written) table->history().sequence = entry.sequence;
  } else if (absl::IsUnavailable(status)) {
    store_->log().Break(status);  // half of it may have been applied, and only replay mends that
  } else {
    RETURN_IF_ERROR(store_->log().Void(entry));
  }
  return status;
}

absl::Status Transaction::Apply(Change& change, std::span<const TablePtr> written) {
  MemoryMeter::StopRefusing();
  absl::Status status;
  {
    const TableLocks publishing(TableLocks::Kind::kPublish, written, streams_);
    status = change.Apply(streams_);
    status.Update(streams_.Finish());
  }
  RETURN_IF_ERROR(status);
  for (const TablePtr& table : written) table->progress().applied.Raise(table->change_count());
  claim_.MarkApplied();
  return absl::OkStatus();
}

}  // namespace sparseops
