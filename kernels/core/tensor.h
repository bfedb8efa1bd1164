// Checks and views of tensors that are not part of the public API.
#pragma once

#include <string_view>

#include "kernels/base/status.h"
#include "kernels/core/dtype.h"
#include "kernels/core/strided.h"
#include "sparseops/tensor.h"

namespace sparseops {

// A tensor of at least one dim, as rows along its first.
inline Strided RowsOf(const Tensor& tensor) {
  return Strided::Over(tensor.data(), tensor.size(1) * SizeOf(tensor.dtype()));
}

// The coordinates of the element at `index` in row-major order, for error messages.
Shape PositionOf(const Tensor& tensor, int64_t index);

// Errors name the tensor and what it has.
absl::Status CheckRank(std::string_view name, const Tensor& tensor, int rank);
absl::Status CheckShape(std::string_view name, const Tensor& tensor, const Shape& shape);
absl::Status CheckDType(std::string_view name, const Tensor& tensor, DTypeSet dtypes);

// An int32 or int64 host tensor as int64; the latter is not copied.
absl::StatusOr<Tensor> AsInt64(std::string_view name, const Tensor& tensor);

// Names the first NaN or infinity of a float32 host tensor.
absl::Status CheckFinite(std::string_view name, const Tensor& tensor);

}  // namespace sparseops
