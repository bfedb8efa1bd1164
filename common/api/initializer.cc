#include "common/api/initializer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/base/hash.h"

namespace sparseops {
namespace {

using Kind = api::Initializer::Kind;

// With settings up to this, even the tail of a normal distribution fits in a float32.
constexpr double kLargest = 1e30;

// Fills the row two columns at a time. `transform` makes them from two random numbers in [0, 1).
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

absl::Status CheckInitializer(const api::Initializer& init) {
  const auto& [kind, low, high, stddev, seed] = init;
  if (kind == Kind::kUniform && !(-kLargest <= low && low <= high && high <= kLargest)) {
    return Invalid("init has low = ", low, " and high = ", high, ", but needs low <= high, within ",
                   kLargest, " of 0");
  }
  if (kind == Kind::kNormal && !(0 <= stddev && stddev <= kLargest)) {
    return Invalid("init has std = ", stddev, ", which is not in [0, ", kLargest, "]");
  }
  // Even in an unused field, a NaN would make a table's settings compare unequal to themselves.
  if (std::isnan(low) || std::isnan(high) || std::isnan(stddev)) return Invalid("init has a NaN");
  return absl::OkStatus();
}

std::array<float, 2> InitialRange(const api::Initializer& init) {
  if (init.kind == Kind::kUniform)
    return {static_cast<float>(init.low), static_cast<float>(init.high)};
  // With 24 random bits, the Box-Muller transform reaches at most 5.8 standard deviations.
  const auto reach = static_cast<float>(init.kind == Kind::kNormal ? 6 * init.stddev : 0);
  return {-reach, reach};
}

void FillInitialRow(const api::Initializer& init, int64_t key, std::span<float> row) {
  const auto& [kind, low, high, stddev, seed] = init;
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
