#pragma once

#include "kernels/backend/jobs.h"
#include "kernels/base/hash.h"

namespace sparseops {

// What the rounding of a job's row is drawn from, on every back end.
inline uint64_t Salt(const NarrowRows& rows, int64_t row) {
  return Mix(rows.seed + rows.keys[row]);
}

}  // namespace sparseops
