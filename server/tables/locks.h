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
  TableLocks(Kind kind, std::span<const TablePtr> tables, const Streams& streams);
  TableLocks(const TableLocks&) = delete;
  ~TableLocks();

 private:
  const Kind kind_;
  const Streams& streams_;
  std::vector<Table*> tables_;
};

}  // namespace sparseops
