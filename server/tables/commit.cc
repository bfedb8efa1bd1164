#include "server/tables/commit.h"

namespace sparseops {

absl::Status Transaction::Commit(Change& change, std::span<const TablePtr> written) {
  for (const TablePtr& table : written) {
    if (table->read_only()) return ReadOnlyError(table->name());
  }
  absl::Status status = change.Reserve(streams_);
  if (status.ok()) status = streams_.Finish();
  if (status.ok()) {
    const TableLocks publishing(TableLocks::Kind::kPublish, written, streams_);
    status = change.Apply(streams_);
    status.Update(streams_.Finish());
  }
  status.ok() ? claim_.MarkApplied() : change.Cancel();
  return status;
}

}  // namespace sparseops
