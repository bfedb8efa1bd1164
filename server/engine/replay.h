#pragma once

#include "server/durability/store.h"
#include "server/tables/placement.h"

namespace sparseops {

enum class RecoverOn : uint8_t { kAnyDevice, kCpu };

// Fills the store's catalog and ledger, with the same changes that calls make. A table whose GPU is
// gone or full goes on the CPU.
absl::Status Recover(Store& store, const Placement& placement, MemoryBudget& memory, RecoverOn on);

}  // namespace sparseops
