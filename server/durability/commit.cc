#include "server/durability/commit.h"

#include "kernels/base/memory_meter.h"
#include "kernels/base/work_scope.h"
#include "server/storage/codec.h"

namespace sparseops {

absl::Status Transaction::Commit(Change& change, std::span<const TablePtr> written) {
  for (const TablePtr& table : written) {
    if (table->read_only()) return ReadOnlyError(table->name());
    table->change_time(locks_) = table->clock().Now();
  }
  counts_ = change.counts();
  return Redo(change, written);
}

absl::Status Transaction::Redo(Change& change, std::span<const TablePtr> written) {
  absl::Status status = Refusable([&] {
    RETURN_IF_ERROR(change.Reserve(locks_));
    RETURN_IF_ERROR(locks_.streams().Finish());
    RETURN_IF_ERROR(AwaitLongReads(locks_, written));
    // This is the last check that the caller still waits. It is made under the writer locks, so a
    // change that its client gives up cannot land after the client's next change.
    RETURN_IF_ERROR(WorkScope::BeginEffects());
    const WorkScope::Uninterruptible from_here_on;
    return store_ ? LogAndApply(change, written) : Apply(change, written);
  });
  if (!status.ok()) change.Cancel(locks_);
  return status;
}

absl::Status Transaction::LogAndApply(Change& change, std::span<const TablePtr> written) {
  stored::LogEntry entry = {.request = claim_.pending()};
  bool frees_space = true;
  for (auto& [table, action] : change.Describe()) {
    frees_space &= std::holds_alternative<stored::Drop>(action) ||
                   std::holds_alternative<stored::Alter>(action);
    // A change to the catalog locks no table, and so has no time on a table's clock.
    const int64_t time = written.empty() ? 0 : table->change_time(locks_);
    stored::Progress progress = stored::ProgressOf(*table);
    if (counts_) ++progress.changes;
    entry.actions.push_back({table->history().id, time, std::move(action), progress});
  }
  if (entry.actions.empty()) return Apply(change, written);

  const FileEntry encoded = ToEntry(entry);
  MemoryMeter::StopRefusing();
  const absl::ReaderMutexLock no_snapshot_starts(&store_->gate());
  ASSIGN_OR_RETURN(const Log::Receipt receipt, store_->log().Append(encoded, frees_space));
  absl::Status status = Apply(change, written);
  if (status.ok()) {
    for (const TablePtr& table : written) table->history().sequence = receipt.sequence;
  } else if (absl::IsUnavailable(status)) {
    // Half of the change may have been applied, and only a replay can mend that.
    store_->log().Break(status);
  } else {
    RETURN_IF_ERROR(store_->log().Void(receipt));
  }
  return status;
}

absl::Status Transaction::Apply(Change& change, std::span<const TablePtr> written) {
  MemoryMeter::StopRefusing();
  {
    const PublishLocks publishing(written, locks_.streams());
    absl::Status status = change.Apply(publishing);
    status.Update(locks_.streams().Finish());
    RETURN_IF_ERROR(status);
    for (const Table* table : publishing.tables()) {
      HighWaterMark& applied = table->progress().applied;
      if (counts_) applied.Raise(applied.get() + 1);
    }
  }
  claim_.MarkApplied();
  return absl::OkStatus();
}

}  // namespace sparseops
