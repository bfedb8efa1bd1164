// Stochastic rounding to the 16-bit floats. A value goes to the farther of its two neighbours with
// a probability equal to its distance from the nearer, so steps too small to store still add up.
// Replaying a log depends on these bits. The code has no branches, so that loops vectorise.
#pragma once

#include "kernels/rules/scalar.h"

namespace sparseops::scalar {

// The random bits of one step of one row.
struct RowNoise {
  uint64_t salt;   // see backend/salt.h
  uint32_t first;  // the row's earlier steps in the same job, times its dim

  // The high bits are the best. The multipliers are those of Wellons's lowbias32.
  SPARSEOPS_HD uint32_t At(uint32_t column) const {
    uint32_t x = static_cast<uint32_t>(salt) + (first + column) * 0x9e3779b9;
    x = (x ^ (x >> 16)) * 0x7feb352d;
    return (x ^ (x >> 15) ^ static_cast<uint32_t>(salt >> 32)) * 0x846ca68b;
  }
};

// The bits of a Float16 or BFloat16. A finite value stays finite, and all NaNs become one.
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
    // Up to the least normal number the spacing is 2^-24; this counts 2^20ths of it.
    constexpr int32_t kLeastNormal = 0x38800000;
    const int32_t low = Min(magnitude, kLeastNormal);
    const auto fixed = static_cast<int32_t>(CopyBits<float>(low) * 0x1p44f);
    // Beyond it, each 2^13 in the bits of a float is one more in the bits of a Float16.
    rounded = static_cast<int32_t>(((fixed + (noise >> 12)) >> 20) +
                                   ((magnitude - low + (noise >> 19)) >> 13));
  }
  const int32_t sign = (CopyBits<int32_t>(x) >> 16) & 0x8000;
  const int32_t bits = Min(rounded, kHalfInfinity - 1) + (magnitude == kFloatInfinity);
  return static_cast<uint16_t>((sign | bits) & -int32_t{magnitude <= kFloatInfinity}) |
         (0x7fff & -int32_t{magnitude > kFloatInfinity});
}

}  // namespace sparseops::scalar
