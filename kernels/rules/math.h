// More functions that formulas may call on plain numbers. Highway and kernels/cpu/math-inl.h
// provide the same ones for vectors.
#pragma once

#include "kernels/rules/scalar.h"

namespace sparseops::scalar {

// a * b + c, rounded once.
SPARSEOPS_HD float MulAdd(float a, float b, float c) { return fmaf(a, b, c); }
SPARSEOPS_HD double MulAdd(double a, double b, double c) { return fma(a, b, c); }

SPARSEOPS_HD float Ceil(float x) { return ceilf(x); }
SPARSEOPS_HD double Ceil(double x) { return ceil(x); }
SPARSEOPS_HD float Floor(float x) { return floorf(x); }
SPARSEOPS_HD double Floor(double x) { return floor(x); }
// Ties go to even.
SPARSEOPS_HD float Round(float x) { return rintf(x); }
SPARSEOPS_HD double Round(double x) { return rint(x); }
SPARSEOPS_HD float Fmod(float a, float b) { return fmodf(a, b); }
SPARSEOPS_HD double Fmod(double a, double b) { return fmod(a, b); }

SPARSEOPS_HD float Exp(float x) { return expf(x); }
SPARSEOPS_HD double Exp(double x) { return exp(x); }
SPARSEOPS_HD float Log(float x) { return logf(x); }
SPARSEOPS_HD double Log(double x) { return log(x); }
SPARSEOPS_HD float Erf(float x) { return erff(x); }
SPARSEOPS_HD double Erf(double x) { return erf(x); }
SPARSEOPS_HD float Sin(float x) { return sinf(x); }
SPARSEOPS_HD double Sin(double x) { return sin(x); }
SPARSEOPS_HD float Cos(float x) { return cosf(x); }
SPARSEOPS_HD double Cos(double x) { return cos(x); }
SPARSEOPS_HD float Tanh(float x) { return tanhf(x); }
SPARSEOPS_HD double Tanh(double x) { return tanh(x); }

template <typename T>
SPARSEOPS_HD T Pow(T base, T exponent) {
  return ExactPow(base, exponent);
}

template <typename T>
SPARSEOPS_HD T Neg(T x) {
  return -x;
}

// The exponent is never positive, so the exponential cannot overflow, and a tiny result keeps its
// precision.
template <typename T>
SPARSEOPS_HD T Sigmoid(T x) {
  const T e = Exp(-Abs(x));
  return (x < 0 ? e : 1) / (1 + e);
}

// Returns e^(-a^2 / 2) * top / bottom. The exponential would magnify the rounding error of the
// square, so that error is computed and corrected for.
template <typename T>
SPARSEOPS_HD T BellTimes(T a, T top, T bottom) {
  const T exponent = -a / 2 * a;
  const T ratio = top / bottom;
  return Exp(exponent) * MulAdd(ratio, MulAdd(-a / 2, a, -exponent), ratio);
}

// AtMost and AtLeast clamp `x`, and keep a NaN.
template <typename T>
SPARSEOPS_HD T AtMost(T x, T limit) {
  return x > limit ? limit : x;
}
template <typename T>
SPARSEOPS_HD T AtLeast(T x, T limit) {
  return x < limit ? limit : x;
}

#include "kernels/rules/polynomial-inl.h"

}  // namespace sparseops::scalar
