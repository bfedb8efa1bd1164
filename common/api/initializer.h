// Computes a row's initial value. It depends only on the initializer and the row's key, so it is
// the same on every device and every shard. These are pure functions.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/base/status.h"
#include "sparseops/api.h"

namespace sparseops {

absl::Status CheckInitializer(const api::Initializer& init);

// The other two take an initializer that has passed that check.

// Returns a lower and an upper bound on the initial values.
std::array<float, 2> InitialRange(const api::Initializer& init);

void FillInitialRow(const api::Initializer& init, int64_t key, std::span<float> row);

}  // namespace sparseops
