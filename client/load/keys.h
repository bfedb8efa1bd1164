#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "client/load/random.h"

namespace sparseops::load {

// Draws keys from [0, count), the r-th most frequent with odds of r^-alpha. The frequent ones are
// scattered over the range. An alpha of 0 is uniform. Thread-safe.
class KeySampler {
 public:
  KeySampler(int64_t count, double alpha);

  void Fill(Random& random, std::span<int64_t> keys) const;

 private:
  // Ranks that are drawn equally often: one each at first, and then 1/64 of those before them.
  struct Band {
    uint64_t first = 0;
    uint64_t width = 0;
    // Walker's alias method: having picked this band, stay with these odds or go to that one.
    double stay = 1;
    size_t alias = 0;
  };

  uint64_t count_;
  uint64_t stride_;          // between the keys of neighbouring ranks; coprime with the count
  std::vector<Band> bands_;  // empty when uniform
};

}  // namespace sparseops::load
