// Checks and views of tensors that are not part of the public API.
#pragma once

#include <string_view>

#include "kernels/base/status.h"
#include "kernels/core/dtype.h"
#include "kernels/core/strided.h"
#include "sparseops/tensor.h"

namespace sparseops {

// Views a tensor of at least one dim as rows along its first dim.
inline Strided RowsOf(const Tensor& tensor) {
  return Strided::Over(tensor.data(), tensor.size(1) * SizeOf(tensor.dtype()));
}

// Returns the coordinates of the element at `index` in row-major order, for error messages.
Shape PositionOf(const Tensor& tensor, int64_t index);

// The errors of these checks give the tensor's `name`, what it has and what was expected.
absl::Status CheckRank(std::string_view name, const Tensor& tensor, int rank);
absl::Status CheckShape(std::string_view name, const Tensor& tensor, const Shape& shape);
absl::Status CheckDType(std::string_view name, const Tensor& tensor, DTypeSet dtypes);

// Converts an int32 host tensor to int64. An int64 tensor is returned without a copy.
absl::StatusOr<Tensor> AsInt64(std::string_view name, const Tensor& tensor);

// Checks a float32 host tensor. The error names its first NaN or infinity.
absl::Status CheckFinite(std::string_view name, const Tensor& tensor);

}  // namespace sparseops
