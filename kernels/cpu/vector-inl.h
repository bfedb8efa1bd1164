// The vector functions that the formulas in kernels/rules need and Highway lacks. Include it once
// for each target, inside the target's namespace.

namespace hn = hwy::HWY_NAMESPACE;

// Formulas are also called with plain numbers here, for the ends of rows and for the rarer dtypes.
using scalar::Abs;
using scalar::CopySign;
using scalar::ExactPow;
using scalar::IfThenElse;
using scalar::IsNaN;
using scalar::Max;
using scalar::Min;
using scalar::Or;
using scalar::Sqrt;

template <typename V, typename T>
HWY_INLINE V Splat(T value) {
  if constexpr (std::is_arithmetic_v<V>) {
    return static_cast<V>(value);
  } else {
    return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
  }
}

template <typename V>
inline constexpr int64_t kLanes = hn::MaxLanes(hn::DFromV<V>());
template <typename V>
requires std::is_arithmetic_v<V>
inline constexpr int64_t kLanes<V> = 1;

using Floats = hn::Vec<hn::ScalableTag<float>>;
inline constexpr hn::DFromV<Floats> kFloats;
using FourFloats = hn::Vec<hn::CappedTag<float, 4>>;

// Reads kLanes<V> stored values, widening 16-bit floats.
template <typename V, typename T>
HWY_INLINE V LoadAs(const T* from) {
  if constexpr (std::is_arithmetic_v<V>) {
    return static_cast<V>(*from);
  } else if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(hn::DFromV<V>(), from);
  } else {
    const hn::DFromV<V> d;
    const hn::RebindToUnsigned<decltype(d)> du;
    const auto bits = hn::LoadU(hn::Rebind<uint16_t, decltype(d)>(), &from->bits);
    if constexpr (std::is_same_v<T, BFloat16>) {
      return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(du, bits)));
    } else if constexpr (HWY_TARGET <= HWY_AVX2) {
      return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(d)>(), bits));
    } else {  // Highway's own fallback turns infinity and NaN into numbers
      float lanes[kLanes<V>];
      for (int64_t i = 0; i < kLanes<V>; ++i) lanes[i] = static_cast<float>(from[i]);
      return hn::LoadU(d, lanes);
    }
  }
}

template <typename V, typename T>
HWY_INLINE void StoreTo(T* to, V value) {
  if constexpr (std::is_arithmetic_v<V>) {
    *to = value;
  } else {
    hn::StoreU(value, hn::DFromV<V>(), to);
  }
}

template <typename V>
requires(!std::is_arithmetic_v<V>) HWY_NOINLINE V ExactPow(V base, V exponent) {
  float bases[kLanes<V>];
  float exponents[kLanes<V>];
  StoreTo(bases, base);
  StoreTo(exponents, exponent);
  for (int64_t i = 0; i < kLanes<V>; ++i) bases[i] = ExactPow(bases[i], exponents[i]);
  return LoadAs<V>(bases);
}
