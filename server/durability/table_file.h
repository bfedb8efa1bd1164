// Writing one table to a file, and reading it back. format.h describes the file.
#pragma once

#include <functional>

#include "server/durability/snapshot_cut.h"
#include "server/storage/entry_file.h"
#include "server/tables/placement.h"

namespace sparseops {

// Creates the tables that stored data describes. Stored data must always open, so a table whose GPU
// is gone or full goes on the CPU. The placement outlives it.
struct TableFactory {
  // The arguments are those of Placement::NewTable.
  absl::StatusOr<TablePtr> NewTable(const std::string& name, const ParsedSpec& spec,
                                    const std::string& device, Table::Start start,
                                    int64_t expected_keys = 0) const;

  const Placement& placement;
  bool cpu_only = false;
};

// Is called between the parts of a long job. It may rest, or stop the job with an error.
using Pause = std::function<absl::Status()>;

// Writes the table as `cut` sees it. The caller publishes the file.
absl::Status WriteTable(EntryWriter& file, SnapshotCut& cut, const Pause& pause);

// Returns a table whose clock is stopped.
absl::StatusOr<TablePtr> ReadTable(EntryReader& file, const TableFactory& factory);

}  // namespace sparseops
