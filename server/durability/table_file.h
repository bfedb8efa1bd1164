// One table in one file. format.h describes it.
#pragma once

#include <functional>

#include "server/storage/entry_file.h"
#include "server/tables/snapshot_cut.h"

namespace sparseops {

// Makes an empty table wherever it fits best. A keyed one gets room for `keys`.
using TableMaker = std::function<absl::StatusOr<TablePtr>(
    const std::string& name, const TableSpec& spec, const std::string& device, Table::Start start,
    int64_t keys)>;

// Called between the parts of a long job. It may rest, or stop the job with an error.
using Pause = std::function<absl::Status()>;

// The caller publishes the file.
absl::Status WriteTable(RecordWriter& file, const Table& table, SnapshotCut& cut,
                        const Pause& pause);

// The table's clock is stopped.
absl::StatusOr<TablePtr> ReadTable(RecordReader& file, const TableMaker& make_table);

}  // namespace sparseops
