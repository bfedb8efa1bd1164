// The kinds of reduction that a ReduceJob can name.
#pragma once

#include <cstdint>

namespace sparseops {

enum class ReduceRule : uint8_t { kSum, kAbsSum, kSquareSum, kProduct, kMax, kMin, kLogSumExp };

// Returns the rule that combines the results of applying `rule` to the pieces of a list.
constexpr ReduceRule OverPieces(ReduceRule rule) {
  return rule == ReduceRule::kAbsSum || rule == ReduceRule::kSquareSum ? ReduceRule::kSum : rule;
}

}  // namespace sparseops
