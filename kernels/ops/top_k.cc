// ONNX's TopK.
#include "kernels/ops/axis.h"
#include "kernels/ops/registry.h"

namespace sparseops {
namespace {

absl::StatusOr<Tensors> TopK(OpCall& call) {
  const Tensor& input = call.Input("x");
  ASSIGN_OR_RETURN(const int axis,
                   ResolveIndex(call.attributes().Int("axis"), input.rank(), "axis"));
  const int64_t k = call.attributes().Int("k");
  if (k > input.dim(axis)) {
    return Invalid("k = ", k, " is more than the ", input.dim(axis), " values along axis ", axis,
                   " of x, which has shape ", input.shape());
  }
  Shape shape = input.shape();
  shape[axis] = k;
  ASSIGN_OR_RETURN(const Tensor values, call.NewOutput(input.dtype(), shape));
  ASSIGN_OR_RETURN(const Tensor indices, call.NewOutput(DType::kInt64, shape));
  ASSIGN_OR_RETURN(const Tensor x, call.OnDevice("x"));
  RETURN_IF_ERROR(call.stream().TopK({.dtype = x.dtype(),
                                      .view = ViewAlong(x.shape(), axis),
                                      .k = k,
                                      .largest = call.attributes().Bool("largest"),
                                      .x = x.data(),
                                      .values = values.data(),
                                      .indices = indices.span<int64_t>().data()}));
  return Tensors{values, indices};
}

}  // namespace

std::vector<OpDef> TopKOps() {
  return {{
      .name = "top_k",
      .summary = "The `k` largest, or smallest, values along an axis, and their int64 positions.",
      .inputs = {{"x", kNumberTypes}},
      .attributes = {{.name = "k", .type = AttributeType::kInt, .range = Range::kNonNegative},
                     {"axis", AttributeType::kInt, int64_t{-1}},
                     {"largest", AttributeType::kBool, true}},
      .outputs = {"values", "indices"},
      .run = TopK,
      .notes =
          "The results are always sorted. Of equal values the earlier comes first, as in ONNX, "
          "and NaN is larger than every number, as in PyTorch.",
  }};
}

}  // namespace sparseops
