// Compiles rules/reduce-inl.h, and all that it needs, for vectors of floats. Include it inside the
// namespace of each x86 target from AVX2 up.

// Each file uses those before it.
// clang-format off
#include "kernels/cpu/vector-inl.h"
#include "kernels/cpu/math-inl.h"
#include "kernels/rules/pooling-inl.h"
#include "kernels/rules/map-inl.h"
#include "kernels/rules/reduce-inl.h"
// clang-format on

// Consecutive floats, read a vector at a time, in the form that rules/reduce-inl.h reduces.
struct RunValues {
  Floats seed;  // the values after the last whole vector, padded with `neutral`
  int64_t count;
  const float* first;

  static HWY_INLINE RunValues Of(const float* first, uint64_t length, float neutral) {
    const int64_t count = length / kLanes<Floats>;
    const FloatMask rest = hn::FirstN(kFloats, length % kLanes<Floats>);
    if (length % kLanes<Floats> == 0) return {All(neutral), count, first};
    const Floats tail = hn::MaskedLoad(rest, kFloats, first + count * kLanes<Floats>);
    return {IfThenElse(rest, tail, All(neutral)), count, first};
  }

  HWY_INLINE Floats operator[](int64_t i) const {
    if (i * kLanes<Floats> % 16 == 0)
      __builtin_prefetch(first + i * kLanes<Floats> + 512);  // once for each cache line
    return LoadAs<Floats>(first + i * kLanes<Floats>);
  }

  template <typename Rule>
  HWY_INLINE Floats Across(Floats total) const {
    if constexpr (kLanes<Floats> == 16) total = Rule::Apply(total, hn::Reverse(kFloats, total));
    total = Rule::Apply(total, hn::Reverse8(kFloats, total));
    total = Rule::Apply(total, hn::Reverse4(kFloats, total));
    return Rule::Apply(total, hn::Reverse2(kFloats, total));
  }
};
