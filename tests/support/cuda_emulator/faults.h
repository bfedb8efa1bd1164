#pragma once

#include <string_view>

#include "tests/support/cuda_emulator/emulator.h"

namespace sparseops::emulator {

// Uses up one chance.
bool Strikes(Fault fault);
void ClearAllFaults();
// Tells a test in another process that `name` has happened, by adding a line to that file.
void Announce(std::string_view name);

// Aborts with `complaint` unless the code under test has kept a rule of CUDA.
void Enforce(bool kept, const char* complaint);

}  // namespace sparseops::emulator
