// Evicting rows apart from any update. The functions here take the table's locks themselves, and
// log their evictions to `store` unless it is null.
#pragma once

#include <thread>

#include "absl/synchronization/notification.h"
#include "server/durability/database.h"

namespace sparseops {

// Evicts all of the table's rows that are due, a few at a time so that lookups get their turn.
absl::Status EvictDueRows(const TablePtr& table, const Placement& placement, Store* store);

// Evicts roughly all but the `keep` most recently changed rows of a keyed table, and frees their
// memory. It is for a table that does not evict yet, and takes almost no memory itself.
absl::Status Trim(const TablePtr& table, int64_t keep, const Placement& placement, Store* store);

// Runs a thread that evicts due rows, frees their memory, and logs the clocks of tables that have a
// ttl. The database outlives it.
class Sweeper {
 public:
  explicit Sweeper(Database& database);
  ~Sweeper() { stop_.Notify(); }

 private:
  absl::Notification stop_;
  std::jthread thread_;
};

}  // namespace sparseops
