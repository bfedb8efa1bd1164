// Conversions between stored types. Each is defined for every bit pattern.
#pragma once

#include "kernels/rules/scalar.h"

namespace sparseops::scalar {

// The type in which a rule sees a stored T.
template <typename T>
using ValueOf = std::conditional_t<std::is_same_v<T, BoolByte>, bool, Widened<T>>;

template <typename T>
inline constexpr T kLowest = std::numeric_limits<T>::lowest();
template <typename T>
inline constexpr T kHighest = std::numeric_limits<T>::max();

// Converts one value, as the `cast` op does. An integer wraps to a narrower integer. A float is
// truncated to an integer and saturates, and NaN becomes 0. Every value but zero becomes true. A
// conversion to a 16-bit float first rounds to float32.
template <typename To, typename From>
SPARSEOPS_HD To Convert(From x) {
  if constexpr (std::is_same_v<From, BoolByte>) {
    return Convert<To>(x.byte != 0);
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return Convert<To>(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, BoolByte>) {
    return BoolByte{static_cast<bool>(x)};
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return To(static_cast<float>(x));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    if (x >= static_cast<From>(kHighest<To>)) return kHighest<To>;
    if (x <= static_cast<From>(kLowest<To>)) return kLowest<To>;
    return IsNaN(x) ? To{0} : static_cast<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace sparseops::scalar
