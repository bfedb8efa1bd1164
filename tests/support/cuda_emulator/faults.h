// How the emulator's own files ask about injected faults and report misuse of CUDA.
#pragma once

#include <string_view>

#include "tests/support/cuda_emulator/emulator.h"

namespace sparseops::emulator {

// Returns whether the current operation should suffer the fault. Each call counts as one of the
// operations that Inject skips.
bool ShouldFail(Fault fault);
void ClearAllFaults();
// Tells a test in another process that `name` has happened, by adding a line to that file.
void Announce(std::string_view name);

// Aborts with `message` unless `condition`, which states a rule of CUDA, holds.
void Enforce(bool condition, const char* message);

}  // namespace sparseops::emulator
