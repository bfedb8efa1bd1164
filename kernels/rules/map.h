// What the element-wise rules in map-inl.h have in common.
//
// A rule has `kTypes`, the dtypes that it takes, and `Apply`, a function of one to three values of
// type V that returns a V or the result of a comparison. V is bool, an integer, float, double or a
// vector of floats. A rule derived from ComplexRule sees pairs of neighbouring elements instead.
#pragma once

#include "kernels/rules/convert.h"
#include "kernels/rules/math.h"
#include "kernels/rules/pooling.h"

namespace sparseops {

template <typename V>
struct Complex {
  V re;
  V im;
};

struct ComplexRule {};

template <typename... Rules>
struct RuleList {
  template <typename Rule>
  static constexpr int IndexOf() {
    static_assert((std::is_same_v<Rule, Rules> || ...), "add the rule to MapRules");
    int index = 0;
    (void)((std::is_same_v<Rule, Rules> || (++index, false)) || ...);
    return index;
  }
};

// Integers are added and multiplied as unsigned, so that they wrap.
template <typename V>
using Wrapping = std::conditional_t<std::is_integral_v<V>,
                                    std::conditional_t<sizeof(V) == 8, uint64_t, uint32_t>, V>;

namespace scalar {
#include "kernels/rules/map-inl.h"
}  // namespace scalar

// A rule's number in a MapJob.
template <typename Rule>
inline constexpr int kMapRule = scalar::MapRules::IndexOf<Rule>();

template <typename Rule, typename T>
inline constexpr bool kRuleTakes = Rule::kTypes.contains(kDTypeOf<T>);

template <typename Rule>
inline constexpr bool kIsComplex = std::is_base_of_v<ComplexRule, Rule>;

template <typename Function>
struct Signature;
template <typename Result, typename... Arguments>
struct Signature<Result(Arguments...)> {
  static constexpr int kArity = sizeof...(Arguments);
  static constexpr bool kReturnsBool = std::is_same_v<Result, bool>;
};

template <typename Rule>
inline constexpr int kArity = Signature<decltype(Rule::template Apply<float>)>::kArity;

// Whether the result is bool whatever the operands are.
template <typename Rule>
inline constexpr bool kIsPredicate = Signature<decltype(Rule::template Apply<float>)>::kReturnsBool;

}  // namespace sparseops
