#include "server/tables/locks.h"

#include <algorithm>

namespace sparseops {

TableLocks::TableLocks(Kind kind, std::span<const TablePtr> tables, const Streams& streams)
    : kind_(kind), streams_(streams) {
  tables_.reserve(tables.size());
  for (const TablePtr& table : tables) tables_.push_back(table.get());
  const auto id = [](const Table* table) { return table->id(); };
  if (!std::ranges::is_sorted(tables_, {}, id)) std::ranges::sort(tables_, {}, id);
  tables_.erase(std::unique(tables_.begin(), tables_.end()), tables_.end());
  for (Table* table : tables_) {
    if (kind_ == Kind::kRead) {
      table->rows_lock_.ReaderLock();
    } else {
      (kind_ == Kind::kWriter ? table->writer_lock_ : table->rows_lock_).Lock();
    }
  }
}

TableLocks::~TableLocks() {
  // A failure here is a lost device, which the device remembers and every later step reports.
  streams_.Finish().IgnoreError();
  for (Table* table : tables_) {
    if (kind_ == Kind::kRead) {
      table->rows_lock_.ReaderUnlock();
    } else {
      (kind_ == Kind::kWriter ? table->writer_lock_ : table->rows_lock_).Unlock();
    }
  }
}

}  // namespace sparseops
