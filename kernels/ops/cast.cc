#include "kernels/ops/cast.h"

#include "kernels/rules/map.h"

namespace sparseops {

absl::StatusOr<Tensor> CastCopy(Stream& stream, const Tensor& x, DType dtype) {
  ASSIGN_OR_RETURN(const Tensor from, stream.ToDevice(x));
  ASSIGN_OR_RETURN(Tensor to, stream.Allocate(dtype, x.shape()));
  // 16-bit floats are copied as bytes, since converting to float32 and back can change a NaN's
  // bits.
  const bool as_bytes = x.dtype() == dtype && dtype != Widen(dtype);
  const DType from_dtype = as_bytes ? DType::kUInt8 : x.dtype();
  RETURN_IF_ERROR(stream.Map({.rule = kMapRule<scalar::CopyRule>,
                              .dtype = Widen(from_dtype),
                              .broadcast = Broadcast::Flat(as_bytes ? x.bytes() : x.size()),
                              .operands = {{{from.data(), from_dtype}}},
                              .out = {to.data(), as_bytes ? DType::kUInt8 : dtype}}));
  return to;
}

}  // namespace sparseops
