// A seeded series of changes of every kind, and a way to tell two engines' tables apart.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/engine/engine.h"

namespace sparseops {

// Each change has a request id of its own, and succeeds after those before it.
using History = std::vector<std::function<absl::Status(Engine&)>>;

// The tables get about `rows` rows. After the changes that make them come `rounds` rounds of
// others.
History MakeHistory(int seed, int64_t rows, int rounds);

// For each table, a digest of its settings, counters, rows, slots and order of eviction.
std::string Describe(const Engine& engine);

}  // namespace sparseops
