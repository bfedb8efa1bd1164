#pragma once

#include <string_view>

#include "tests/support/cuda_emulator/emulator.h"

namespace sparseops::emulator {

// Uses up one chance.
bool ShouldFail(Fault fault);
void ClearAllFaults();
// Tells a test in another process that `name` has happened, by adding a line to that file.
void Announce(std::string_view name);

// Aborts with `message` unless the code under test has kept a rule of CUDA.
void Enforce(bool condition, const char* message);

}  // namespace sparseops::emulator
