// Writing one table to a file, and reading it back. format.h describes the file.
#pragma once

#include <functional>

#include "server/durability/snapshot_cut.h"
#include "server/storage/entry_file.h"
#include "server/tables/placement.h"

namespace sparseops {

// Is called between the parts of a long job. It may rest, or stop the job with an error.
using Pause = std::function<absl::Status()>;

// Writes the table as `cut` sees it. The caller publishes the file.
absl::Status WriteTable(EntryWriter& file, SnapshotCut& cut, const Pause& pause);

// Returns a table whose clock is stopped.
absl::StatusOr<TablePtr> ReadTable(EntryReader& file, const Placement& placement);

}  // namespace sparseops
