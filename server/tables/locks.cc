#include "server/tables/locks.h"

#include <algorithm>
#include <utility>

#include "kernels/base/work_scope.h"

namespace sparseops {

using enum InterruptibleMutex::Mode;

TableLocks::TableLocks(Kind kind, const Streams& streams) : kind_(kind), streams_(streams) {}

TableLocks::TableLocks(Kind kind, std::span<const TablePtr> tables, const Streams& streams)
    : TableLocks(kind, streams) {
  const WorkScope::Uninterruptible until_locked;
  LockAll(tables).IgnoreError();
}

TableLocks::TableLocks(TableLocks&& other) noexcept
    : kind_(other.kind_),
      streams_(other.streams_),
      brief_(other.brief_),
      tables_(std::move(other.tables_)),
      locked_(std::exchange(other.locked_, 0)) {}

absl::StatusOr<TableLocks> TableLocks::Take(Kind kind, std::span<const TablePtr> tables,
                                            const Streams& streams) {
  TableLocks locks(kind, streams);
  RETURN_IF_ERROR(locks.LockAll(tables));
  return locks;
}

absl::Status TableLocks::LockAll(std::span<const TablePtr> tables) {
  brief_ = WorkScope::IsBrief();
  tables_.reserve(tables.size());
  for (const TablePtr& table : tables) tables_.push_back(table.get());
  const auto id = [](const Table* table) { return table->id(); };
  if (!std::ranges::is_sorted(tables_, {}, id)) std::ranges::sort(tables_, {}, id);
  tables_.erase(std::unique(tables_.begin(), tables_.end()), tables_.end());
  for (; locked_ < tables_.size(); ++locked_) RETURN_IF_ERROR(Lock(*tables_[locked_]));
  // Brief reads are kept out only once there is no long one left to wait for, on any table.
  if (kind_ == Kind::kPublish) {
    for (Table* table : tables_) table->rows_lock_.brief_reads.Lock();
  }
  return absl::OkStatus();
}

absl::Status TableLocks::Lock(Table& table) const {
  RowsMutex& rows = table.rows_lock_;
  if (kind_ == Kind::kWriter) return table.writer_lock_.Lock(kExclusive);
  if (kind_ == Kind::kPublish) return rows.long_reads.Lock(kExclusive);
  if (!brief_) return rows.long_reads.Lock(kShared);
  while (!rows.brief_reads.ReaderTryLock()) RETURN_IF_ERROR(WorkScope::Check(WorkScope::kLong));
  return absl::OkStatus();
}

void TableLocks::Unlock(Table& table) const {
  RowsMutex& rows = table.rows_lock_;
  if (kind_ == Kind::kWriter) return table.writer_lock_.unlock();
  if (kind_ == Kind::kRead) {
    return brief_ ? rows.brief_reads.ReaderUnlock() : rows.long_reads.Unlock(kShared);
  }
  locked_ == tables_.size() ? rows.unlock() : rows.long_reads.unlock();
}

TableLocks::~TableLocks() {
  if (locked_ == 0) return;
  // A failure here is a lost device, which the device remembers and every later step reports.
  streams_.Finish().IgnoreError();
  for (Table* table : std::span(tables_).first(locked_)) Unlock(*table);
}

absl::Status TableLocks::AwaitLongReads(std::span<const TablePtr> tables) {
  for (const TablePtr& table : tables) {
    RETURN_IF_ERROR(table->rows_lock_.long_reads.Lock(kExclusive));
    table->rows_lock_.long_reads.unlock();
  }
  return absl::OkStatus();
}

}  // namespace sparseops
