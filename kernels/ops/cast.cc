#include "kernels/ops/cast.h"

#include "kernels/rules/map.h"

namespace sparseops {

absl::StatusOr<Tensor> CastCopy(Stream& stream, const Tensor& x, DType dtype) {
  ASSIGN_OR_RETURN(const Tensor from, stream.Import(x));
  ASSIGN_OR_RETURN(Tensor to, stream.Allocate(dtype, x.shape()));
  // A plain copy moves bytes, which keeps every NaN as it is. Bools are still normalised.
  const bool plain = x.dtype() == dtype && dtype != DType::kBool;
  const DType from_dtype = plain ? DType::kUInt8 : x.dtype();
  RETURN_IF_ERROR(stream.Map({.rule = kMapRule<scalar::CopyRule>,
                              .dtype = Widen(from_dtype),
                              .broadcast = Broadcast::Flat(plain ? x.bytes() : x.size()),
                              .operands = {{{from.data(), from_dtype}}},
                              .out = {to.data(), plain ? DType::kUInt8 : dtype}}));
  return to;
}

}  // namespace sparseops
