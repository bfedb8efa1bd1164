#pragma once

#include <cmath>

#include "kernels/ops/pool.h"

namespace sparseops {

// Checks that the factor on each key's gradient is finite. Finite float32 weights are not enough,
// because those of a bag can cancel and leave it a tiny divisor.
inline absl::Status CheckScales(const BagSet& set) {
  const Bags bags = set.bags();
  bool finite = true;
  for (int64_t bag = 0; bag < bags.size(); ++bag) {
    for (int64_t i = bags.start(bag); i < bags.start(bag + 1); ++i) {
      finite &= std::isfinite(set.Scale<float>(bag, i));
    }
  }
  return finite ? absl::OkStatus() : Invalid("a weight divided by its bag's divisor is not finite");
}

}  // namespace sparseops
