// Reading a data directory back: first the snapshot's tables, then the log.
#pragma once

#include <memory>

#include "server/durability/database.h"

namespace sparseops {

// Makes `directory` the store of a new database, and fills the database from it. Nothing else may
// use the database meanwhile. A damaged directory is refused, and left as it is. `memory` is the
// budget of the tables.
absl::Status Recover(Database& database, const std::shared_ptr<Directory>& directory,
                     MemoryBudget& memory);

}  // namespace sparseops
