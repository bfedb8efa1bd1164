// Giving back the memory of a keyed table's deleted and evicted rows. These functions take the
// table's locks themselves.
#pragma once

#include "server/tables/table.h"

namespace sparseops {

enum class ShrinkWhen : uint8_t { kWasteful, kAlways };

// Moves records together and frees the emptied memory. It works a part at a time, so lookups and
// changes go on meanwhile. It does nothing to a fixed table.
absl::Status Shrink(Table& table, ShrinkWhen when);

// Estimates the largest max_rows that a keyed table has the memory to enforce, once its other rows
// have been evicted and it has shrunk.
int64_t AffordableMaxRows(Table& table);

}  // namespace sparseops
