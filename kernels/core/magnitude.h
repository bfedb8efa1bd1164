#pragma once

#include <span>

namespace sparseops {

// A number that no value exceeds in magnitude, and less than 1% above the largest of them.
// It is infinity if a value is NaN or infinite.
float BoundMagnitude(std::span<const float> values);

}  // namespace sparseops
