#include "client/load/keys.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace sparseops::load {

KeySampler::KeySampler(int64_t count, double alpha)
    : count_(count), stride_(static_cast<uint64_t>(count / std::numbers::phi)) {
  if (alpha == 0) return;
  while (std::gcd(stride_, count_) != 1) ++stride_;

  double total = 0;
  for (uint64_t first = 0; first < count_; first += bands_.back().width) {
    const uint64_t width = std::clamp<uint64_t>(first / 64, 1, count_ - first);
    const double weight = width * std::pow(first + (width + 1) / 2.0, -alpha);
    bands_.push_back({.first = first, .width = width, .stay = weight, .alias = bands_.size()});
    total += weight;
  }

  // Builds the alias table. Each band of less than average weight is topped up from a heavier one.
  std::vector<Band*> under;
  std::vector<Band*> over;
  for (Band& band : bands_) {
    band.stay *= bands_.size() / total;
    (band.stay < 1 ? under : over).push_back(&band);
  }
  while (!under.empty() && !over.empty()) {
    Band* const donor = over.back();
    under.back()->alias = donor - bands_.data();
    donor->stay -= 1 - under.back()->stay;
    under.pop_back();
    if (donor->stay >= 1) continue;
    over.pop_back();
    under.push_back(donor);
  }
}

void KeySampler::Fill(Random& random, std::span<int64_t> keys) const {
  // A local copy can stay in a register, since stores to `keys` cannot alias it.
  Random local = random;
  if (bands_.empty()) {
    for (int64_t& key : keys) key = local.Below(count_);
  } else {
    for (int64_t& key : keys) {
      const size_t picked = local.Below(bands_.size());
      const size_t choices[] = {bands_[picked].alias, picked};  // a branch would mispredict
      const Band& band = bands_[choices[local.Fraction() < bands_[picked].stay]];
      key = __uint128_t{band.first + local.Below(band.width)} * stride_ % count_;
    }
  }
  random = local;
}

}  // namespace sparseops::load
