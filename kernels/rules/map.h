// The framework for the element-wise rules that map-inl.h lists.
//
// A rule is a struct with two members. `kTypes` is the set of dtypes that it supports. `Apply`
// takes one to three values of type V, and returns a V or the result of a comparison. V is bool, an
// integer, float, double or a vector of floats. A rule that derives from ComplexRule gets pairs of
// adjacent elements instead, as Complex<V>.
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

// The number by which a MapJob names a rule.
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

// Whether the rule returns bool, whatever the dtype of its operands.
template <typename Rule>
inline constexpr bool kIsPredicate = Signature<decltype(Rule::template Apply<float>)>::kReturnsBool;

}  // namespace sparseops
