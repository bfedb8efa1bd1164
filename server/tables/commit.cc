#include "server/tables/commit.h"

#include "kernels/core/memory_meter.h"
#include "server/storage/codec.h"

namespace sparseops {

absl::Status Transaction::Commit(Change& change, std::span<const TablePtr> written) {
  for (const TablePtr& table : written) {
    if (table->read_only()) return ReadOnlyError(table->name());
    table->BeginChange();
  }
  absl::Status status = Refusable([&] {
    RETURN_IF_ERROR(change.Reserve(streams_));
    RETURN_IF_ERROR(streams_.Finish());
    return store_ ? LogAndApply(change, written) : Apply(change, written);
  });
  if (!status.ok()) change.Cancel();
  return status;
}

absl::Status Transaction::LogAndApply(Change& change, std::span<const TablePtr> written) {
  stored::LogRecord record = {.request = claim_.pending()};
  for (auto& [table, action] : change.Describe()) {
    record.actions.push_back({table->history().id, table->change_time(), std::move(action)});
  }
  if (record.actions.empty()) return Apply(change, written);

  const Record encoded = ToRecord(record);
  MemoryMeter::StopRefusing();
  const absl::ReaderMutexLock no_snapshot_starts(&store_->gate());
  ASSIGN_OR_RETURN(const Log::Entry entry, store_->log().Append(encoded));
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
  if (status.ok()) claim_.MarkApplied();
  return status;
}

}  // namespace sparseops
