#pragma once

#include "kernels/rules/scalar.h"

namespace sparseops {

// Maps a value to an integer rank, such that top_k returns higher ranks first. NaN counts as larger
// than infinity, and the two zeros are equal.
template <typename T>
SPARSEOPS_HD uint64_t RankOf(T value, bool largest) {
  using Number = Widened<T>;
  using Bits = std::conditional_t<sizeof(Number) == 8, uint64_t, uint32_t>;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  const auto x = static_cast<Number>(value);
  Bits rank;
  if constexpr (std::is_integral_v<Number>) {
    rank = static_cast<Bits>(x) ^ kSign;
  } else {
    const auto bits = CopyBits<Bits>(x);
    rank = scalar::IsNaN(x) ? ~Bits{0} : (bits & kSign) != 0 ? 0 - bits : bits | kSign;
  }
  return largest ? rank : static_cast<Bits>(~rank);
}

}  // namespace sparseops
