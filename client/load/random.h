#pragma once

#include <cstdint>

#include "kernels/base/hash.h"

namespace sparseops::load {

// The SplitMix64 generator. A call needs tens of thousands of keys, and drawing them with <random>
// would take longer than the server takes to answer. It is not thread-safe.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(Mix(seed)) {}

  uint64_t Bits() { return Mix(state_ += 0x9e3779b97f4a7c15); }
  // Returns an integer in [0, bound).
  uint64_t Below(uint64_t bound) { return (__uint128_t{Bits()} * bound) >> 64; }
  // Returns a number in [0, 1).
  double Fraction() { return static_cast<double>(static_cast<int64_t>(Bits() >> 11)) * 0x1p-53; }

 private:
  uint64_t state_;
};

}  // namespace sparseops::load
