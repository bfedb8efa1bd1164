#pragma once

#include "kernels/backend/tensor_jobs.h"
#include "kernels/core/tensor.h"

namespace sparseops {

// An axis that may count from the end, as one that does not. `name` is for the error.
template <typename... Pieces>
absl::StatusOr<int> ResolveAxis(int64_t axis, int rank, const Pieces&... name) {
  if (axis < -rank || axis >= rank) {
    return Invalid(name..., " = ", axis, " is not in [", -rank, ", ", rank, ")");
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

inline AxisView ViewAlong(const Shape& shape, int axis) {
  AxisView view = {1, shape[axis], 1};
  for (int i = 0; i < axis; ++i) view.outer *= shape[i];
  for (size_t i = axis + 1; i < shape.size(); ++i) view.inner *= shape[i];
  return view;
}

}  // namespace sparseops
