#pragma once

#include <thread>

#include "absl/synchronization/notification.h"
#include "server/durability/store.h"
#include "server/tables/placement.h"

namespace sparseops {

// Evicts all of the table's rows that are due, a few at a time so that lookups get their turn.
absl::Status EvictDueRows(const TablePtr& table, const Placement& placement, Store* store);

// For a table that does not evict yet: evicts about all but the `keep` most recently changed rows,
// and frees their memory. It takes next to none itself.
absl::Status Trim(const TablePtr& table, int64_t keep, const Placement& placement, Store* store);

// Evicts due rows in the background, frees their memory, and logs the time that ttls have run.
class Sweeper {
 public:
  Sweeper(const Catalog& catalog, const Placement& placement, Store* store);
  ~Sweeper() { stop_.Notify(); }

 private:
  absl::Notification stop_;
  std::jthread thread_;
};

}  // namespace sparseops
