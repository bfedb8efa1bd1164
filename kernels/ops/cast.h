#pragma once

#include "kernels/backend/device.h"

namespace sparseops {

// A new tensor on the stream's device with the values of `x`, wherever that is, as `dtype`.
absl::StatusOr<Tensor> CastCopy(Stream& stream, const Tensor& x, DType dtype);

// The same, but `x` itself, on the stream's device, when it already has that dtype.
inline absl::StatusOr<Tensor> Cast(Stream& stream, const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? stream.Import(x) : CastCopy(stream, x, dtype);
}

}  // namespace sparseops
