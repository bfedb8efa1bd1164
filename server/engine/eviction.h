#pragma once

#include <thread>

#include "absl/synchronization/notification.h"
#include "server/engine/placement.h"
#include "server/tables/store.h"

namespace sparseops {

// Evicts all of the table's rows that are due, a few at a time so that lookups get their turn.
absl::Status EvictDueRows(const TablePtr& table, const Placement& placement, Store* store);

// Does that in the background, ten times a second.
class Sweeper {
 public:
  Sweeper(const Catalog& catalog, const Placement& placement, Store* store);
  ~Sweeper() { stop_.Notify(); }

 private:
  absl::Notification stop_;
  std::jthread thread_;
};

}  // namespace sparseops
