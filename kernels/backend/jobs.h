// What the row kernels take. Row addresses are on the stream's device. The arrays that describe a
// job (ids, offsets, weights) are on the host, and need only outlive the call that starts it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "kernels/core/dtype.h"
#include "kernels/core/offsets.h"
#include "kernels/core/row_list.h"
#include "kernels/rules/optimizers.h"
#include "kernels/rules/pooling.h"

namespace sparseops {

// An optional array, from its entry `count` on.
inline const void* AdvanceOrNull(const void* array, DType dtype, int64_t count) {
  return array == nullptr ? nullptr : static_cast<const char*>(array) + count * SizeOf(dtype);
}

// Gather and reduce: out row b is the reduction of bag b's rows, in a fixed order.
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
  int code_bits = 0;  // 8 or 4 for rows in an AlignedLayout, which decode to a `dtype` of float32

  int64_t size() const { return bags.size(); }
  int64_t bytes() const { return (rows.size() + size()) * dim * SizeOf(dtype); }

  PoolJob Slice(int64_t first, int64_t count) const {
    PoolJob slice = *this;
    slice.bags = bags.Slice(first, count);
    slice.rows = rows.Slice(bags.start(first), slice.bags.total());
    slice.weights = AdvanceOrNull(weights, Widen(dtype), bags.start(first));
    slice.divisors = AdvanceOrNull(divisors, Widen(dtype), first);
    slice.out = out.Shifted(first * out.stride);
    return slice;
  }
};

// The parts of pooling's backward pass that read the pooled rows. Each gives an out row for each
// of `rows`. Gradients and the output have the type Widen(dtype); see jobs.h for what is where.
struct BagBackwardJob {
  enum class Kind : uint8_t {
    kMaxShare,  // the bag's gradient in the columns where this row won, and 0 in the others
    kDot,       // one number: the row's dot product with the bag's gradient
  };

  Kind kind;
  RowList rows;  // bags.total() of them, with ids
  Bags bags;
  DType dtype;  // a float type
  int64_t dim;
  Strided gradients;  // one a bag
  Strided out;
};

// Rows that are stored in 16 bits, stepped in float32 and rounded back stochastically.
struct NarrowRows {
  DType dtype;          // float16 or bfloat16
  const int64_t* keys;  // one a row; with `seed` they decide the rounding
  uint64_t seed;
};

// Backward pass and optimizer step: row r is stepped with the sum, in order, of group r's
// gradients.
struct StepJob {
  RowList rows;  // with ids; distinct, within the job and across the jobs of a call
  std::array<Strided, kMaxSlots> slots;  // reached with the ids of `rows`
  DType dtype;                           // float32 or float64: rows, slots, gradients and scales
  int64_t dim;
  Bags groups;                   // one a row, and none is empty
  RowList gradients;             // groups.total() of them
  const void* scales = nullptr;  // multiplies each gradient
  bool in_order = false;         // one step for each gradient instead of one for their sum
  StepRule rule;
  StepConstants<double> constants;
  std::optional<NarrowRows> narrow;  // with it, `dtype` is float32

  DType row_dtype() const { return narrow ? narrow->dtype : dtype; }
  int64_t size() const { return rows.size(); }
  int64_t bytes() const { return (gradients.size() + 2 * size()) * dim * SizeOf(dtype); }

  StepJob Slice(int64_t first, int64_t count) const {
    StepJob slice = *this;
    slice.rows = rows.Slice(first, count);
    slice.groups = groups.Slice(first, count);
    slice.gradients = gradients.Slice(groups.start(first), slice.groups.total());
    slice.scales = AdvanceOrNull(scales, dtype, groups.start(first));
    if (narrow) slice.narrow->keys += first;
    return slice;
  }
};

// Copies the first `bytes` of each row of `from` to the same entry of `to`, whose rows are
// distinct.
struct CopyJob {
  RowList from;
  RowList to;
  int64_t bytes;
};

}  // namespace sparseops
