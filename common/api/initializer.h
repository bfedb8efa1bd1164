#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/base/status.h"

namespace sparseops {

// A row's initial value: a pure function of the seed and the row's key, on every device.
struct Initializer {
  enum class Kind : uint8_t { kZeros, kUniform, kNormal };

  Kind kind = Kind::kZeros;
  double low = 0;
  double high = 0;
  double stddev = 0;
  uint64_t seed = 0;

  absl::Status Check() const;
  // No value is outside these two.
  std::array<float, 2> Bounds() const;
  void Fill(int64_t key, std::span<float> row) const;

  bool operator==(const Initializer&) const = default;
};

}  // namespace sparseops
