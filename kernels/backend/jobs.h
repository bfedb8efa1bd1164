// What the row kernels take. Row addresses are on the stream's device. The arrays that describe a
// job (ids, offsets, weights) are on the host, and need only outlive the call that starts it.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/core/dtype.h"
#include "kernels/core/offsets.h"
#include "kernels/core/row_list.h"
#include "kernels/rules/optimizers.h"
#include "kernels/rules/pooling.h"

namespace sparseops {

// Gather and reduce: out row b is the reduction of bag b's rows, taken in order.
// Weights, divisors and the output have the type Widen(dtype).
struct PoolJob {
  RowList rows;  // bags.total() of them
  Bags bags;
  DType dtype;  // a float type; or int32 or int64 for a plain sum
  int64_t dim;
  Reduction reduction = Reduction::kSum;
  const void* weights = nullptr;   // for a sum: multiplies each row
  const void* divisors = nullptr;  // for a sum: divides each bag; a divisor of 0 gives zeros
  double fill = 0;                 // the result of an empty bag
  Strided out;
};

// Backward pass and optimizer step: row r is stepped with the sum, in order, of group r's
// gradients.
struct StepJob {
  RowList rows;                          // distinct, within the job and across the jobs of a call
  std::array<Strided, kMaxSlots> slots;  // reached with the ids of `rows`
  DType dtype;                           // float32 or float64: rows, slots, gradients and scales
  int64_t dim;
  Bags groups;                   // one a row, and none is empty
  RowList gradients;             // groups.total() of them
  const void* scales = nullptr;  // multiplies each gradient
  bool in_order = false;         // one step for each gradient instead of one for their sum
  StepRule rule;
  StepConstants<double> constants;
};

// Copies the first `bytes` of each row of `from` to the same entry of `to`, whose rows are
// distinct.
struct CopyJob {
  RowList from;
  RowList to;
  int64_t bytes;
};

}  // namespace sparseops
