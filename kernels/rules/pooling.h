// The ways to reduce a bag, and the formulas of pooling-inl.h for plain numbers.
#pragma once

#include "kernels/rules/scalar.h"

namespace sparseops {

enum class Reduction : uint8_t { kSum, kMax, kMin };

namespace scalar {
#include "kernels/rules/pooling-inl.h"
}  // namespace scalar

}  // namespace sparseops
