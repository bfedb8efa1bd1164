// What the Reduce kernels of all back ends share, and the formulas of reduce-inl.h for plain
// numbers.
#pragma once

#include "kernels/rules/map.h"
#include "kernels/rules/reduce_rule.h"

namespace sparseops {

// Returns the dtypes for which the kernels implement a rule.
constexpr DTypeSet KernelTypes(ReduceRule rule) {
  constexpr DTypeSet kWide = {DType::kFloat32, DType::kFloat64};
  if (rule == ReduceRule::kLogSumExp) return kWide;
  return kWide |
         (rule == ReduceRule::kMax || rule == ReduceRule::kMin ? kIntegerTypes : kIndexTypes);
}

// The identity of a rule, which is also its result for an empty list.
template <ReduceRule kRule, typename T>
inline constexpr T kNeutral = [] {
  using Limits = std::numeric_limits<T>;
  if (kRule == ReduceRule::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  if (kRule == ReduceRule::kMax || kRule == ReduceRule::kLogSumExp) {
    return Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest();
  }
  return static_cast<T>(kRule == ReduceRule::kProduct);
}();

// Calls `fn` with the rule as a std::integral_constant.
template <int kCandidate = 0, typename Fn>
auto VisitReduceRule(ReduceRule rule, Fn&& fn) {
  constexpr auto kRule = static_cast<ReduceRule>(kCandidate);
  if constexpr (kRule != ReduceRule::kLogSumExp) {
    if (rule != kRule) return VisitReduceRule<kCandidate + 1>(rule, fn);
  }
  return fn(std::integral_constant<ReduceRule, kRule>());
}

// A list that one thread reads alone, in the form that reduce-inl.h reduces.
template <typename T>
struct StridedValues {
  T seed;
  int64_t count;
  const T* first;
  int64_t stride;

  SPARSEOPS_HD T operator[](int64_t i) const { return first[i * stride]; }
  template <typename Rule>
  SPARSEOPS_HD T Across(T total) const {
    return total;
  }
};

namespace scalar {
#include "kernels/rules/reduce-inl.h"
}  // namespace scalar

}  // namespace sparseops
