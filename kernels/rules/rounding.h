// Stochastic rounding to the 16-bit floats. A value is rounded to one of its two neighbours at
// random, with probabilities that make the result right on average. Steps that are too small to
// store therefore still add up.
//
// Replaying a stored log must give the same bits, so the results must never change. The code has no
// branches, so that loops over it vectorise.
#pragma once

#include "kernels/rules/scalar.h"

namespace sparseops::scalar {

// Generates the random bits for one step of one row.
struct RowNoise {
  uint64_t salt;   // see backend/salt.h
  uint32_t first;  // the row's earlier steps in the same job, times its dim

  // Returns the bits for a column, of which the high ones are the most random. The multipliers are
  // those of Wellons's lowbias32 hash.
  SPARSEOPS_HD uint32_t At(uint32_t column) const {
    uint32_t x = static_cast<uint32_t>(salt) + (first + column) * 0x9e3779b9;
    x = (x ^ (x >> 16)) * 0x7feb352d;
    return (x ^ (x >> 15) ^ static_cast<uint32_t>(salt >> 32)) * 0x846ca68b;
  }
};

// Returns the bits of a Float16 or a BFloat16. A finite value stays finite, and every NaN becomes
// the same NaN.
template <typename Half>
SPARSEOPS_HD uint16_t RoundAtRandom(float x, uint32_t noise) {
  constexpr bool kBFloat = std::is_same_v<Half, BFloat16>;
  constexpr int32_t kFloatInfinity = 0x7f800000;
  constexpr int32_t kHalfInfinity = kBFloat ? 0x7f80 : 0x7c00;
  const int32_t magnitude = CopyBits<int32_t>(x) & INT32_MAX;
  int32_t rounded;
  if constexpr (kBFloat) {
    rounded = static_cast<int32_t>((magnitude + (noise >> 16)) >> 16);
  } else {
    // Below the smallest normal number, Float16 values are 2^-24 apart. `fixed` counts in units of
    // 2^-20 of that spacing.
    constexpr int32_t kLeastNormal = 0x38800000;
    const int32_t low = Min(magnitude, kLeastNormal);
    const auto fixed = static_cast<int32_t>(CopyBits<float>(low) * 0x1p44f);
    // Above that number, adding 2^13 to the bits of a float adds 1 to the bits of a Float16.
    rounded = static_cast<int32_t>(((fixed + (noise >> 12)) >> 20) +
                                   ((magnitude - low + (noise >> 19)) >> 13));
  }
  const int32_t sign = (CopyBits<int32_t>(x) >> 16) & 0x8000;
  const int32_t bits = Min(rounded, kHalfInfinity - 1) + (magnitude == kFloatInfinity);
  return static_cast<uint16_t>((sign | bits) & -int32_t{magnitude <= kFloatInfinity}) |
         (0x7fff & -int32_t{magnitude > kFloatInfinity});
}

}  // namespace sparseops::scalar
