#pragma once

#include <span>

namespace sparseops {

// Returns an upper bound on the magnitudes of the values, less than 1% above the largest. Returns
// infinity if a value is NaN or infinite.
float BoundMagnitude(std::span<const float> values);

}  // namespace sparseops
