#include "server/tables/commit.h"

#include "kernels/core/work_scope.h"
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
    table->BeginChange();
  }
  absl::Status status = change.Reserve(streams_);
  if (status.ok()) status = streams_.Finish();
  if (status.ok()) status = TableLocks::AwaitLongReads(written);
  // A change that is still wanted here comes before all that its client sends after giving it up.
  if (status.ok()) status = WorkScope::BeginEffects();
  const WorkScope::Uninterruptible from_here_on;
  if (status.ok()) status = store_ ? LogAndApply(change, written) : Apply(change, written);
  if (!status.ok()) change.Cancel();
  return status;
}

absl::Status Transaction::LogAndApply(Change& change, std::span<const TablePtr> written) {
  stored::LogRecord record = {.request = claim_.pending()};
  for (auto& [table, action] : change.Describe()) {
    record.actions.push_back({table->history().id, table->change_time(), std::move(action)});
  }
  if (record.actions.empty()) return Apply(change, written);

  const absl::ReaderMutexLock no_snapshot_starts(&store_->gate());
  ASSIGN_OR_RETURN(const Log::Entry entry, store_->log().Append(ToRecord(record)));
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
  absl::Status status;
  {
    const TableLocks publishing(TableLocks::Kind::kPublish, written, streams_);
    status = change.Apply(streams_);
    status.Update(streams_.Finish());
  }
  if (status.ok()) claim_.MarkApplied();
  return status;
}

}  // namespace sparseops
