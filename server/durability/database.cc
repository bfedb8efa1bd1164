#include "server/durability/database.h"

#include "kernels/base/work_scope.h"

namespace sparseops {

absl::Status Database::Close() {
  snapshotter_.reset();
  RETURN_IF_ERROR(placement_.Health());
  if (!store_) return absl::OkStatus();
  return Within("no snapshot, so the next start replays the log", store_->LastSnapshot());
}

absl::StatusOr<Transaction> Database::Begin(RequestLedger::Claim& claim,
                                            std::span<const TablePtr> tables,
                                            const Streams& streams) {
  ASSIGN_OR_RETURN(WriterLocks locks, WriterLocks::Take(tables, streams));
  return Transaction(store(), claim, std::move(locks));
}

absl::Status Database::Commit(RequestLedger::Claim& claim, Change& change,
                              std::span<const TablePtr> tables) {
  ASSIGN_OR_RETURN(const Streams streams, placement_.LeaseToChange(tables));
  ASSIGN_OR_RETURN(Transaction transaction, Begin(claim, tables, streams));
  return transaction.Commit(change, tables);
}

absl::Status Database::WaitUntilDurable(std::span<const TablePtr> tables) {
  std::vector<int64_t> applied;
  applied.reserve(tables.size());
  for (const TablePtr& table : tables) applied.push_back(table->progress().applied.get());
  if (store_) {
    WorkScope::BeginWaiting();
    RETURN_IF_ERROR(store_->log().Sync());
  }
  for (size_t i = 0; i < tables.size(); ++i) tables[i]->progress().durable.Raise(applied[i]);
  return absl::OkStatus();
}

}  // namespace sparseops
