#include "server/tables/locks.h"

#include <algorithm>

#include "kernels/base/work_scope.h"

namespace sparseops {

using enum InterruptibleMutex::Mode;

template <typename Access>
TableLocks<Access>::TableLocks(std::span<const TablePtr> tables, const Streams& streams)
    : TableLocks(streams) {
  const WorkScope::Uninterruptible until_locked;
  LockAll(tables).IgnoreError();
}

template <typename Access>
absl::StatusOr<TableLocks<Access>> TableLocks<Access>::Take(std::span<const TablePtr> tables,
                                                            const Streams& streams) {
  TableLocks locks(streams);
  RETURN_IF_ERROR(locks.LockAll(tables));
  return locks;
}

template <typename Access>
absl::Status TableLocks<Access>::LockAll(std::span<const TablePtr> tables) {
  brief_ = WorkScope::IsBrief();
  tables_.reserve(tables.size());
  for (const TablePtr& table : tables) tables_.push_back(table.get());
  const auto order = [](const Table* table) { return table->lock_order(); };
  if (!std::ranges::is_sorted(tables_, {}, order)) std::ranges::sort(tables_, {}, order);
  tables_.erase(std::unique(tables_.begin(), tables_.end()), tables_.end());
  absl::Status status;
  size_t locked = 0;
  while (locked < tables_.size() && (status = Lock(*tables_[locked])).ok()) ++locked;
  tables_.resize(locked);
  // Brief reads are kept out only once no table has a long read left to wait for.
  if (std::is_same_v<Access, PublishAccess>) {
    for (Table* table : tables_) table->rows_mutex().brief_reads.Lock();
  }
  return status;
}

template <typename Access>
absl::Status TableLocks<Access>::Lock(Table& table) const {
  RowsMutex& rows = table.rows_mutex();
  if (std::is_same_v<Access, WriteAccess>) return table.writer_mutex().Lock(kExclusive);
  if (std::is_same_v<Access, PublishAccess>) return rows.long_reads.Lock(kExclusive);
  if (!brief_) return rows.long_reads.Lock(kShared);
  while (!rows.brief_reads.ReaderTryLock()) RETURN_IF_ERROR(WorkScope::Check(WorkScope::kLong));
  return absl::OkStatus();
}

template <typename Access>
void TableLocks<Access>::Unlock(Table& table) const {
  RowsMutex& rows = table.rows_mutex();
  if (std::is_same_v<Access, WriteAccess>) return table.writer_mutex().unlock();
  if (std::is_same_v<Access, PublishAccess>) return rows.unlock();
  brief_ ? rows.brief_reads.ReaderUnlock() : rows.long_reads.Unlock(kShared);
}

template <typename Access>
TableLocks<Access>::~TableLocks() {
  if (tables_.empty()) return;
  // A failure here means a lost device. The device remembers that, and every later call reports it.
  streams_.Finish().IgnoreError();
  for (Table* table : tables_) Unlock(*table);
}

template class TableLocks<ReadAccess>;
template class TableLocks<WriteAccess>;
template class TableLocks<PublishAccess>;

absl::Status AwaitLongReads(const WriteAccess& /*access*/, std::span<const TablePtr> tables) {
  for (const TablePtr& table : tables) {
    RETURN_IF_ERROR(table->rows_mutex().long_reads.Lock(kExclusive));
    table->rows_mutex().long_reads.unlock();
  }
  return absl::OkStatus();
}

}  // namespace sparseops
