// The functions of rules/math.h that Highway lacks, or has for only part of their range, on vectors
// of floats. Each is valid for every input, and a lane's result depends on that lane alone. The
// coefficients are minimax fits of the relative error over the stated interval.
//
// Include it after vector-inl.h, and only in x86 targets from AVX2 up, since it relies on a fused
// MulAdd.

#include "kernels/rules/polynomial-inl.h"

using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
using FloatMask = hn::Mask<hn::DFromV<Floats>>;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
// Adding this to a small float rounds it to an integer, which is left in the low bits of the sum.
inline constexpr float kRounder = 0x1.8p23f;

HWY_INLINE Floats All(float value) { return Splat<Floats>(value); }
HWY_INLINE Ints BitsOf(Floats x) { return hn::BitCast(hn::DFromV<Ints>(), x); }
HWY_INLINE Floats FromBits(Ints x) { return hn::BitCast(hn::DFromV<Floats>(), x); }
HWY_INLINE bool AllLanes(FloatMask mask) { return hn::AllTrue(hn::DFromV<Floats>(), mask); }

// These keep a NaN in `x`, because x86 returns the second operand if either is NaN.
HWY_INLINE Floats AtMost(Floats x, Floats limit) { return hn::Min(limit, x); }
HWY_INLINE Floats AtLeast(Floats x, Floats limit) { return hn::Max(limit, x); }

// Returns `result` in the `ordinary` lanes, and calls the C library's function for the rare others.
template <auto kFunction, typename... Arguments>
HWY_INLINE Floats WithLibmFallback(FloatMask ordinary, Floats result, Arguments... arguments) {
  if (HWY_LIKELY(AllLanes(ordinary))) return result;
  float lanes[sizeof...(arguments)][kLanes<Floats>];
  int next = 0;
  (StoreTo(lanes[next++], arguments), ...);
  for (int64_t i = 0; i < kLanes<Floats>; ++i) {
    if constexpr (sizeof...(arguments) == 1) {
      lanes[0][i] = kFunction(lanes[0][i]);
    } else {
      lanes[0][i] = kFunction(lanes[0][i], lanes[1][i]);
    }
  }
  return IfThenElse(ordinary, result, LoadAs<Floats>(lanes[0]));
}

// Returns x - n ln(2), where n is the integer nearest to x / ln(2). Sets the low bits of `biased`
// to n + kBias.
template <int kBias>
HWY_INLINE Floats ReduceByLn2(Floats x, Floats& biased) {
  biased = MulAdd(x, All(1.442695f), All(kRounder + kBias));
  const Floats n = biased - All(kRounder + kBias);
  return MulAdd(n, All(1.9046542e-9f), MulAdd(n, All(-0.6931472f), x));
}

// Returns e^(x + correction) for x in [-104, 89], computed as 2^n e^r.
template <typename... Correction>
HWY_INLINE Floats ExpInRange(Floats x, Correction... correction) {
  Floats biased;
  const Floats r = (ReduceByLn2<2 * 127>(x, biased) + ... + correction);
  const Floats exp_r =
      Polynomial(r, 1.0f, 1.0f, 0.49999994f, 0.1666652f, 0.041668393f, 0.008368781f, 0.0013814467f);
  // 2^n is applied as two factors, since on its own it may be subnormal or overflow.
  const Ints half = hn::ShiftRight<1>(BitsOf(biased));
  return exp_r * FromBits(hn::ShiftLeft<23>(half)) *
         FromBits(hn::ShiftLeft<23>(BitsOf(biased) - half));
}

HWY_INLINE Floats Exp(Floats x) { return ExpInRange(AtMost(AtLeast(x, All(-104)), All(89))); }

// The quotient top / bottom, not yet divided.
struct Ratio {
  Floats top;
  Floats bottom;
};

// Returns 2^64 e^x for x in [-113, 18]. A ratio takes fewer instructions than a polynomial, and the
// callers have to divide anyway. The factor 2^64 keeps it from being subnormal.
template <typename... Correction>
HWY_INLINE Ratio ScaledExp(Floats x, Correction... correction) {
  Floats biased;
  const Floats r = (ReduceByLn2<127 + 64>(x, biased) + ... + correction);
  const Floats even = Polynomial(r * r, 1.0f, 0.09997968f);
  const Floats odd = Polynomial(r * r, 0.5f, 0.008323202f);
  return {MulAdd(r, odd, even) * FromBits(hn::ShiftLeft<23>(BitsOf(biased))),
          hn::NegMulAdd(r, odd, even)};
}

// Returns e^(-a^2 / 2) * top / bottom, for a in [0, 15].
HWY_INLINE Floats BellTimes(Floats a, Floats top, Floats bottom) {
  const Floats minus_half = All(-0.5f) * a;
  const Floats exponent = minus_half * a;
  const Ratio bell = ScaledExp(exponent, hn::MulSub(minus_half, a, exponent));
  return bell.top * top / (bell.bottom * (bottom * All(0x1p64f)));
}

HWY_INLINE Floats Sigmoid(Floats x) {
  const Ratio e = ScaledExp(AtMost(AtLeast(x, All(-104)), All(18)));
  return e.top / MulAdd(e.bottom, All(0x1p64f), e.top);
}

// A positive finite number as 2^exponent * (1 + fraction), where 1 + fraction is in [sqrt(1/2),
// sqrt(2)).
struct Decomposed {
  Floats exponent;
  Floats fraction;
};

HWY_INLINE Decomposed Decompose(Floats x) {
  const FloatMask subnormal = x < All(std::numeric_limits<float>::min());
  const Ints bits = BitsOf(IfThenElse(subnormal, x * All(0x1p23f), x));
  const Ints exponent = hn::ShiftRight<23>(bits - BitsOf(All(0.70710677f)));
  return {hn::ConvertTo(hn::DFromV<Floats>(), exponent) - hn::IfThenElseZero(subnormal, All(23)),
          FromBits(bits - hn::ShiftLeft<23>(exponent)) - All(1)};
}

HWY_INLINE Floats Log(Floats x) {
  const auto [exponent, f] = Decompose(x);
  const Floats f2 = f * f;
  const Floats low = Polynomial(f, -0.5f, 0.3333391f, -0.25001338f, 0.19963063f);
  const Floats high = Polynomial(f, -0.16577585f, 0.14914767f, -0.14267486f, 0.087004356f);
  const Floats y = MulAdd(exponent, All(0.6931472f), MulAdd(f2, MulAdd(high, f2 * f2, low), f));
  const FloatMask ordinary = hn::And(x > All(0), x < All(kInfinity));
  if (HWY_LIKELY(AllLanes(ordinary))) return y;
  const Floats special = IfThenElse(x < All(0), All(kNaN), x);
  return IfThenElse(ordinary, y, IfThenElse(x == All(0), All(-kInfinity), special));
}

// Returns sin(x - n pi), negated where `turns` is odd. The caller chooses n so that x - n pi is in
// [-1.6, 1.6].
HWY_INLINE Floats SinOfRemainder(Floats x, Floats n, Floats turns) {
  Floats r = MulAdd(n, All(-0x1.921fb6p1f), x);
  r = MulAdd(n, All(0x1.777a5cp-24f), r);
  r = MulAdd(n, All(0x1.ee59dap-49f), r);
  const Floats r2 = r * r;
  const Floats rest = Polynomial(r2, -0.16666658f, 0.008333035f, -0.00019807159f, 2.6001708e-6f);
  return hn::Xor(MulAdd(rest, r2 * r, r), FromBits(hn::ShiftLeft<31>(BitsOf(turns))));
}

// For larger angles, the three floats above do not hold enough digits of pi.
inline constexpr float kLargestAngle = 0x1p17f;
inline constexpr float kInversePi = 0.31830987f;

HWY_INLINE Floats Sin(Floats x) {
  const Floats angle = Abs(x);
  const Floats turns = MulAdd(angle, All(kInversePi), All(kRounder));
  const Floats y = SinOfRemainder(angle, turns - All(kRounder), turns);
  return WithLibmFallback<sinf>(angle < All(kLargestAngle), hn::Xor(y, hn::Xor(x, angle)), x);
}

HWY_INLINE Floats Cos(Floats x) {
  const Floats angle = Abs(x);
  const Floats turns = MulAdd(angle, All(kInversePi), All(0.5f)) + All(kRounder);
  const Floats y = SinOfRemainder(angle, turns - All(kRounder) - All(0.5f), turns);
  return WithLibmFallback<cosf>(angle < All(kLargestAngle), AtMost(y, All(1)), x);
}

// Fitted on [0, 9.02]; tanh rounds to 1 from there on.
HWY_INLINE Floats Tanh(Floats x) {
  const Floats a = AtMost(Abs(x), All(9.5f));
  const Floats z = a * a;
  const Floats p = Polynomial(z, 1.0f, 0.13382688f, 0.0034974578f, 2.0635825e-5f, 1.3384295e-8f);
  const Floats q = Polynomial(z, 1.0f, 0.46716008f, 0.025884362f, 0.00032885178f, 7.790251e-7f);
  return hn::CopySignToAbs(AtMost(a * p / q, All(1)), x);
}

// Fitted on [0, 3.92]; erf rounds to 1 from there on.
HWY_INLINE Floats Erf(Floats x) {
  const Floats a = AtMost(Abs(x), All(4.25f));
  const Floats z = a * a;
  const Floats p = Polynomial(z, 1.1283792f, 0.18987969f, 0.052679334f, 0.0037428462f,
                              0.0002843394f, 2.0538841e-6f);
  const Floats q =
      Polynomial(z, 1.0f, 0.50160944f, 0.11389145f, 0.0149240205f, 0.0011569335f, 3.8102287e-5f);
  return hn::CopySignToAbs(AtMost(a * p / q, All(1)), x);
}

// x^y = e^(y ln x), for finite x > 0 and finite y. An error in the product is magnified up to 100
// times, so the product is taken in double.
HWY_INLINE Floats PowOfPositive(Floats x, Floats y) {
  using Doubles = hn::Vec<hn::ScalableTag<double>>;
  const hn::DFromV<Doubles> wide;
  const hn::DFromV<Floats> whole;
  const hn::Half<decltype(whole)> half;
  const auto [exponent, fraction] = Decompose(x);

  hn::Vec<decltype(half)> heads[2];
  hn::Vec<decltype(half)> tails[2];
  HWY_UNROLL(2)
  for (int part = 0; part < 2; ++part) {
    const Floats in[] = {exponent, fraction, y};
    Doubles of[3];
    for (int i = 0; i < 3; ++i) {
      of[i] = hn::PromoteTo(wide, part == 0 ? hn::LowerHalf(in[i]) : hn::UpperHalf(half, in[i]));
    }
    // ln(1 + f) = 2 atanh(s), by its series.
    const Doubles s = of[1] / (of[1] + Splat<Doubles>(2));
    const Doubles series = Polynomial(s * s, 2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11);
    const Doubles product = of[2] * MulAdd(of[0], Splat<Doubles>(0.6931471805599453), s * series);
    const Doubles bounded = hn::Min(hn::Max(product, Splat<Doubles>(-104)), Splat<Doubles>(89));
    heads[part] = hn::DemoteTo(half, bounded);
    tails[part] = hn::DemoteTo(half, bounded - hn::PromoteTo(wide, heads[part]));
  }
  return ExpInRange(hn::Combine(whole, heads[1], heads[0]), hn::Combine(whole, tails[1], tails[0]));
}

HWY_INLINE Floats Pow(Floats x, Floats y) {
  const FloatMask square = y == All(2);
  if (AllLanes(square)) return x * x;
  Floats result = IfThenElse(square, x * x, PowOfPositive(Abs(x), y));
  const FloatMask finite = hn::And(Abs(x) < All(kInfinity), Abs(y) < All(kInfinity));
  if (HWY_LIKELY(AllLanes(hn::And(finite, x > All(0))))) return result;

  const Floats of_zero =
      IfThenElse(y < All(0), All(kInfinity), hn::IfThenElseZero(y == All(0), All(1)));
  result = IfThenElse(x == All(0), of_zero, result);
  const FloatMask integer = hn::Round(y) == y;
  const FloatMask odd = hn::AndNot(hn::Round(y * All(0.5f)) == y * All(0.5f), integer);
  result = IfThenElse(odd, hn::CopySignToAbs(result, x), result);
  result = IfThenElse(hn::AndNot(integer, x < All(0)), All(kNaN), result);
  return WithLibmFallback<powf>(hn::Or(finite, square), result, x, y);
}

// The result is exact. A quotient below 2^23 is either right or too large by one, and in both cases
// the remainder fits in a float.
HWY_INLINE Floats Fmod(Floats x, Floats y) {
  const Floats divisor = Abs(y);
  const Floats quotient = hn::Trunc(Abs(x) / divisor);
  const Floats rest = hn::NegMulAdd(quotient, divisor, Abs(x));
  const Floats result = hn::CopySign(IfThenElse(rest < All(0), rest + divisor, rest), x);
  return WithLibmFallback<fmodf>(hn::And(quotient < All(0x1p23f), divisor < All(kInfinity)), result,
                                 x, y);
}
