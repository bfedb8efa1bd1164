// The arguments of the kernels that work on lists of rows. A job owns nothing. Its rows are on the
// stream's device. The arrays that describe it (ids, offsets, weights) are on the host, and need
// only stay valid until the Stream method returns.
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

// Returns the address of element `count` of an optional array, or null if the array is null.
inline const void* AdvanceOrNull(const void* array, DType dtype, int64_t count) {
  return array == nullptr ? nullptr : static_cast<const char*>(array) + count * SizeOf(dtype);
}

// Gathers rows and reduces them: row b of `out` is the reduction of the rows in bag b, taken in a
// fixed order. The weights, the divisors and the output have the type Widen(dtype).
struct PoolJob {
  RowList rows;  // the rows of all the bags, in order
  Bags bags;
  DType dtype;  // a float type; or int32 or int64 for a plain sum
  int64_t dim;
  Reduction reduction = Reduction::kSum;
  const void* weights = nullptr;   // for a sum: multiplies each row
  const void* divisors = nullptr;  // for a sum: divides each bag; a divisor of 0 gives zeros
  double fill = 0;                 // the result of an empty bag
  Strided out;
  int code_bits = 0;  // 8 or 4 if the rows are quantized (see AlignedLayout); `dtype` is float32

  int64_t size() const { return bags.size(); }
  // Estimates the memory that the job touches, to decide how many threads it deserves.
  int64_t bytes() const { return (rows.size() + size()) * dim * SizeOf(dtype); }

  // Returns the part of the job that computes `count` bags from bag `first` on.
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

// The parts of pooling's backward pass that have to read the rows that were pooled. It writes one
// row of `out` for each of `rows`. The gradients and the output have the type Widen(dtype).
struct BagBackwardJob {
  enum class Kind : uint8_t {
    kMaxShare,  // the bag's gradient in the columns where this row won, and 0 in the others
    kDot,       // one number: the row's dot product with the bag's gradient
  };

  Kind kind;
  RowList rows;  // the rows of all the bags, which must be given by ids
  Bags bags;
  DType dtype;  // a float type
  int64_t dim;
  Strided gradients;  // one row for each bag
  Strided out;
};

// Describes rows that are stored as 16-bit floats. They are stepped in float32, and then rounded
// back stochastically.
struct NarrowRows {
  DType dtype;          // float16 or bfloat16
  const int64_t* keys;  // the key of each row, which seeds its rounding together with `seed`
  uint64_t seed;
};

// Sums gradients and applies an optimizer in one pass. Row r takes one step with the sum of the
// gradients in group r, which are added in order.
struct StepJob {
  RowList rows;  // given by ids; no row may appear twice among the jobs of one call
  std::array<Strided, kMaxSlots> slots;  // indexed by the ids of `rows`
  DType dtype;  // float32 or float64, for rows, slots, gradients and scales
  int64_t dim;
  Bags groups;                   // one group for each row; none is empty
  RowList gradients;             // the gradients of all the groups, in order
  const void* scales = nullptr;  // multiplies each gradient
  bool in_order = false;         // takes a step for each gradient, not one for their sum
  StepRule rule;
  StepConstants<double> constants;
  std::optional<NarrowRows> narrow;  // set for 16-bit rows; `dtype` is then float32

  DType row_dtype() const { return narrow ? narrow->dtype : dtype; }
  int64_t size() const { return rows.size(); }
  int64_t bytes() const { return (gradients.size() + 2 * size()) * dim * SizeOf(dtype); }

  // Returns the part of the job that steps `count` rows from row `first` on.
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

// Copies the first `bytes` bytes of row i of `from` to row i of `to`. No row may appear twice in
// `to`.
struct CopyJob {
  RowList from;
  RowList to;
  int64_t bytes;
};

}  // namespace sparseops
