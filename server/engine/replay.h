// Applying the changes that a log has stored.
#pragma once

#include "kernels/base/hash_map.h"
#include "server/durability/database.h"

namespace sparseops {

// Applies log entries to a database, through the same Change classes and under the same locks as
// the calls that made them. Lookups may therefore run meanwhile, and see each entry whole or not at
// all. It logs nothing.
//
// It is for one thread, and nothing else may change the database while it lives. The database has a
// store, and outlives it.
class Replayer {
 public:
  explicit Replayer(Database& database);

  // Applies the entry numbered `sequence`. A table's clock stops at the time of its latest entry.
  absl::Status Apply(int64_t sequence, const stored::LogEntry& entry);

 private:
  // Returns null if the table has been dropped or replaced, or if its file is gone.
  TablePtr Find(int64_t id) const;

  absl::Status ChangeCatalog(std::span<const stored::TableAction> actions);
  absl::StatusOr<TablePtr> MakeTable(const stored::TableAction& logged);
  absl::Status ChangeTables(int64_t sequence, std::span<const stored::TableAction> actions);

  Database& database_;
  Catalog& catalog_ = database_.catalog();
  Store& store_ = *database_.store();
  HashMap<int64_t, TablePtr> tables_;  // These are the catalog's tables, by their ids.
};

}  // namespace sparseops
