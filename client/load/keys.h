#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "client/load/random.h"

namespace sparseops::load {

// Draws random keys from [0, count) by a power law: the r-th most frequent key has a probability
// that is proportional to r^-alpha. An alpha of 0 gives uniform keys. The frequent keys are
// scattered over the range. It is thread-safe if each thread has its own Random.
class KeySampler {
 public:
  KeySampler(int64_t count, double alpha);

  void Fill(Random& random, std::span<int64_t> keys) const;

 private:
  // A run of ranks that are treated as equally likely. The first bands hold one rank each, and a
  // later one holds 1/64 of the ranks before it, so even a huge table needs few bands.
  struct Band {
    uint64_t first = 0;
    uint64_t width = 0;
    // For Walker's alias method. A draw picks a band uniformly, keeps it with the probability
    // `stay`, and otherwise takes the band `alias`.
    double stay = 1;
    size_t alias = 0;
  };

  uint64_t count_;
  uint64_t stride_;          // the distance between the keys of adjacent ranks; coprime with count_
  std::vector<Band> bands_;  // empty for uniform keys
};

}  // namespace sparseops::load
