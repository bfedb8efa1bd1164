// How shards notice that one of them has lost changes. Every change of a table goes to all its
// shards, and each counts them. Clients pass on the lowest count that they have had acknowledged,
// so a shard that comes back with fewer has been rolled back.
#pragma once

#include <cstdint>

#include "kernels/base/high_water.h"

namespace sparseops {

// Counts of a table's changes. An import is one, and neither a creation nor an eviction is.
struct TableProgress {
  HighWater applied;
  HighWater safe;       // of those, the ones that a power loss cannot take back
  HighWater confirmed;  // that every shard is known to have had
};

}  // namespace sparseops
