// Formulas in this folder are templates over a value type V: a plain number on the host or in a
// CUDA thread, or a Highway vector. They use operators and the unqualified functions below, which
// have Highway's names. Each `-inl.h` file is included inside a namespace: once by the `.h` file
// of the same name, and once in each Highway target.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/core/dtype.h"
#include "sparseops/host_device.h"

namespace sparseops::scalar {

template <typename V, typename T>
SPARSEOPS_HD V Splat(T value) {
  return static_cast<V>(value);
}

template <typename T>
SPARSEOPS_HD T IfThenElse(bool condition, T yes, T no) {
  return condition ? yes : no;
}

SPARSEOPS_HD bool Or(bool a, bool b) { return a || b; }

template <typename T>
SPARSEOPS_HD bool IsNaN(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

// With a NaN, the result differs between back ends.
template <typename T>
SPARSEOPS_HD T Min(T a, T b) {
  return a < b ? a : b;
}
template <typename T>
SPARSEOPS_HD T Max(T a, T b) {
  return a > b ? a : b;
}

SPARSEOPS_HD float Abs(float x) { return fabsf(x); }
SPARSEOPS_HD double Abs(double x) { return fabs(x); }
SPARSEOPS_HD float Sqrt(float x) { return sqrtf(x); }
SPARSEOPS_HD double Sqrt(double x) { return sqrt(x); }
SPARSEOPS_HD float CopySign(float magnitude, float sign) { return copysignf(magnitude, sign); }
SPARSEOPS_HD double CopySign(double magnitude, double sign) { return copysign(magnitude, sign); }

// The C library's pow, lane by lane.
SPARSEOPS_HD float ExactPow(float base, float exponent) { return powf(base, exponent); }
SPARSEOPS_HD double ExactPow(double base, double exponent) { return pow(base, exponent); }

}  // namespace sparseops::scalar
