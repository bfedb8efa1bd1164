// The basic functions that formulas may call on plain numbers.
//
// Each formula in this folder is written once, as a template over a value type V. V is a plain
// number, on the host or in a CUDA thread, or a Highway vector. Formulas use only operators and
// unqualified functions that have Highway's names, so the enclosing namespace decides which
// versions they get. Each `-inl.h` file is therefore included several times: once in the namespace
// `scalar`, and once in the namespace of each Highway target.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/core/dtype.h"
#include "sparseops/dtype.h"

namespace sparseops::scalar {

// Converts a constant to V. The version for vectors copies it to every lane.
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

// If an operand of Min or Max is NaN, the result differs between back ends.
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

// Calls the C library's pow. The version for vectors does so too, for one lane at a time.
SPARSEOPS_HD float ExactPow(float base, float exponent) { return powf(base, exponent); }
SPARSEOPS_HD double ExactPow(double base, double exponent) { return pow(base, exponent); }

}  // namespace sparseops::scalar
