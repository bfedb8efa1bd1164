#include "common/api/initializer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/base/hash.h"

namespace sparseops {
namespace {

constexpr double kLargest = 1e30;  // leaves a normal's tail inside float32

// Fills the row two columns at a time, from pairs of numbers in [0, 1).
template <typename Transform>
void FillPairs(uint64_t seed, int64_t key, std::span<float> row, Transform transform) {
  constexpr uint64_t kIncrement = 0x9e3779b97f4a7c15;
  uint64_t state = Mix(Mix(seed + kIncrement) ^ key);
  for (size_t column = 0; column < row.size(); column += 2) {
    const uint64_t bits = Mix(state += kIncrement);
    const auto [first, second] = transform(static_cast<float>(bits >> 40) * 0x1p-24f,
                                           static_cast<float>(bits & 0xffffff) * 0x1p-24f);
    row[column] = first;
    if (column + 1 < row.size()) row[column + 1] = second;
  }
}

}  // namespace

absl::Status Initializer::Check() const {
  if (kind == Kind::kUniform && !(-kLargest <= low && low <= high && high <= kLargest)) {
    return Invalid("init has low = ", low, " and high = ", high, ", but needs low <= high, within ",
                   kLargest, " of 0");
  }
  if (kind == Kind::kNormal && !(0 <= stddev && stddev <= kLargest)) {
    return Invalid("init has std = ", stddev, ", which is not in [0, ", kLargest, "]");
  }
  // Even where it is unused, a NaN would make a table's settings differ from themselves.
  if (std::isnan(low) || std::isnan(high) || std::isnan(stddev)) return Invalid("init has a NaN");
  return absl::OkStatus();
}

std::array<float, 2> Initializer::Bounds() const {
  if (kind == Kind::kUniform) return {static_cast<float>(low), static_cast<float>(high)};
  // From 24 random bits, Box-Muller reaches 5.8 standard deviations.
  const auto reach = static_cast<float>(kind == Kind::kNormal ? 6 * stddev : 0);
  return {-reach, reach};
}

void Initializer::Fill(int64_t key, std::span<float> row) const {
  if (kind == Kind::kZeros) {
    std::ranges::fill(row, 0.0f);
  } else if (kind == Kind::kUniform) {
    const auto start = static_cast<float>(low);
    const auto width = static_cast<float>(high - low);
    const float last = std::nextafter(static_cast<float>(high), start);
    FillPairs(seed, key, row, [=](float u, float v) {
      return std::pair(std::min(start + width * u, last), std::min(start + width * v, last));
    });
  } else {
    FillPairs(seed, key, row, [scale = static_cast<float>(stddev)](float u, float v) {
      const float radius = scale * std::sqrt(-2 * std::log(1 - u));  // Box-Muller
      const float angle = 2 * std::numbers::pi_v<float> * v;
      return std::pair(radius * std::cos(angle), radius * std::sin(angle));
    });
  }
}

}  // namespace sparseops
