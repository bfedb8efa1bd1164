#pragma once

#include <span>
#include <vector>

#include "server/tables/streams.h"
#include "server/tables/table.h"

namespace sparseops {

// One kind of lock on a set of tables, taken in the order of their ids. It is held until the
// streams' work is done, on error paths too. kWriter comes before kPublish, never after.
class TableLocks {
 public:
  enum class Kind : uint8_t {
    kRead,     // the rows lock, shared
    kWriter,   // the writer lock
    kPublish,  // the rows lock, alone
  };

  // A table may be listed more than once. The tables and the streams outlive the locks.
  // It fails if the call is interrupted, as one on a network thread is instead of waiting.
  static absl::StatusOr<TableLocks> Take(Kind kind, std::span<const TablePtr> tables,
                                         const Streams& streams);
  // The same, however long it takes.
  TableLocks(Kind kind, std::span<const TablePtr> tables, const Streams& streams);
  TableLocks(TableLocks&& other) noexcept;
  ~TableLocks();

  // Waits for the long reads now under way, so that a change can still be interrupted meanwhile
  // and seldom has to wait for kPublish. It needs the writer locks.
  static absl::Status AwaitLongReads(std::span<const TablePtr> tables);

 private:
  TableLocks(Kind kind, const Streams& streams);

  absl::Status LockAll(std::span<const TablePtr> tables);
  absl::Status Lock(Table& table) const;
  void Unlock(Table& table) const;

  const Kind kind_;
  const Streams& streams_;
  bool brief_ = false;
  std::vector<Table*> tables_;
  size_t locked_ = 0;  // the first of them
};

}  // namespace sparseops
