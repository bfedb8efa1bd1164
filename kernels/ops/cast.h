// Converts tensors to another dtype on a stream's device.
#pragma once

#include "kernels/backend/device.h"

namespace sparseops {

// Returns a new tensor on the stream's device that holds the values of `x` as `dtype`. `x` may be
// on the host or on the device.
absl::StatusOr<Tensor> CastCopy(Stream& stream, const Tensor& x, DType dtype);

// Like CastCopy, but makes no copy if `x` is already on the device with that dtype.
inline absl::StatusOr<Tensor> Cast(Stream& stream, const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? stream.ToDevice(x) : CastCopy(stream, x, dtype);
}

}  // namespace sparseops
