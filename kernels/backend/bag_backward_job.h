#pragma once

#include "kernels/core/dtype.h"
#include "kernels/core/offsets.h"
#include "kernels/core/row_list.h"

namespace sparseops {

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

}  // namespace sparseops
