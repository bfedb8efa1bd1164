#pragma once

#include "kernels/backend/jobs.h"
#include "kernels/base/hash.h"

namespace sparseops {

// Returns the seed for the stochastic rounding of one row of a job. Every back end calls this, so
// that all of them round alike.
inline uint64_t Salt(const NarrowRows& rows, int64_t row) {
  return Mix(rows.seed + rows.keys[row]);
}

}  // namespace sparseops
