// Helpers for ops that work along an axis.
#pragma once

#include "kernels/backend/tensor_jobs.h"
#include "kernels/core/tensor.h"

namespace sparseops {

// Converts an index in [-size, size), where negative values count from the end, to one in [0,
// size). The pieces of `name` start the error message.
template <typename... Pieces>
absl::StatusOr<int64_t> ResolveIndex(int64_t index, int64_t size, const Pieces&... name) {
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  return Invalid(name..., " = ", index, " is not in [", -size, ", ", size, ")");
}

inline AxisView ViewAlong(const Shape& shape, int axis) {
  AxisView view = {1, shape[axis], 1};
  for (int i = 0; i < axis; ++i) view.outer *= shape[i];
  for (size_t i = axis + 1; i < shape.size(); ++i) view.inner *= shape[i];
  return view;
}

}  // namespace sparseops
