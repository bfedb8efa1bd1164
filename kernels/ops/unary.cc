// Element-wise ops on one input, and reshape.
#include "kernels/ops/cast.h"
#include "kernels/ops/map.h"
#include "kernels/ops/registry.h"

namespace sparseops {
namespace {

absl::StatusOr<Tensors> RunCast(OpCall& call) {
  const DType to = *ParseDType(call.attributes().String("to"));
  RETURN_IF_ERROR(call.ReserveOutput(to, call.Input("x").shape()));
  ASSIGN_OR_RETURN(Tensor y, CastCopy(call.stream(), call.Input("x"), to));
  return Tensors{std::move(y)};
}

// Fills in the dims of `shape` that are 0 or -1.
absl::StatusOr<Shape> ResolveShape(const Tensor& x, const Shape& asked, bool allow_zero) {
  Shape shape = asked;
  int64_t* inferred = nullptr;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    int64_t& dim = shape[axis];
    if (dim == 0 && !allow_zero) {
      if (axis >= x.rank()) {
        return Invalid("shape[", axis, "] = 0 copies a dim of x, but x has shape ", x.shape());
      }
      dim = x.dim(axis);
    } else if (dim == -1 && inferred == nullptr) {
      inferred = &dim;
      dim = 1;
    } else if (dim < 0) {
      return Invalid("shape[", axis, "] = ", dim, ", but only one dim may be negative, as -1");
    }
  }
  ASSIGN_OR_RETURN(const int64_t size, ByteSize(DType::kUInt8, shape));
  if (inferred == nullptr ? size != x.size() : size == 0 || x.size() % size != 0) {
    return Invalid("x has shape ", x.shape(), ", which cannot be reshaped to ", asked);
  }
  if (inferred != nullptr) *inferred = x.size() / size;
  return shape;
}

absl::StatusOr<Tensors> RunReshape(OpCall& call) {
  RETURN_IF_ERROR(CheckRank("shape", call.Input("shape"), 1));
  if (const int64_t rank = call.Input("shape").size(); rank > kMaxRank) {
    return Invalid("shape has ", rank, " dims; the limit is ", kMaxRank);
  }
  ASSIGN_OR_RETURN(const Tensor dims, call.Indices("shape"));
  const auto asked = dims.span<const int64_t>();
  const Tensor& x = call.Input("x");
  ASSIGN_OR_RETURN(Shape shape, ResolveShape(x, Shape(asked.begin(), asked.end()),
                                             call.attributes().Bool("allowzero")));
  RETURN_IF_ERROR(call.ReserveOutput(x.dtype(), shape));
  // A host input may be borrowed from a request that the reply outlives, so it is copied. A tensor
  // on a GPU can be shared.
  ASSIGN_OR_RETURN(const Tensor y, x.on_host() ? CastCopy(call.stream(), x, x.dtype()) : x);
  return Tensors{y.Reshaped(std::move(shape))};
}

}  // namespace

std::vector<OpDef> UnaryOps() {
  return {
      MapOp<scalar::AbsRule>({.name = "abs",
                              .summary = "The absolute value of x.",
                              .notes = "The lowest integer wraps to itself."}),
      MapOp<scalar::NegRule>(
          {.name = "neg", .summary = "The negative of x.", .notes = "Integers wrap."}),
      MapOp<scalar::SignRule>({.name = "sign",
                               .summary = "1, 0 or -1, by the sign of x.",
                               .notes = "NaN stays NaN, as in NumPy; PyTorch gives 0."}),
      MapOp<scalar::CeilRule>({.name = "ceil", .summary = "x rounded up."}),
      MapOp<scalar::FloorRule>({.name = "floor", .summary = "x rounded down."}),
      MapOp<scalar::RoundRule>(
          {.name = "round", .summary = "x rounded to the nearest integer, ties to even."}),
      MapOp<scalar::ReciprocalRule>({.name = "reciprocal", .summary = "1 / x."}),
      MapOp<scalar::SqrtRule>({.name = "sqrt", .summary = "The square root of x."}),
      MapOp<scalar::ExpRule>({.name = "exp", .summary = "e to the power x."}),
      MapOp<scalar::LogRule>({.name = "log", .summary = "The natural logarithm of x."}),
      MapOp<scalar::ErfRule>({.name = "erf", .summary = "The error function of x."}),
      MapOp<scalar::SinRule>({.name = "sin", .summary = "The sine of x, in radians."}),
      MapOp<scalar::CosRule>({.name = "cos", .summary = "The cosine of x, in radians."}),
      MapOp<scalar::NotRule>({.name = "logical_not", .summary = "Whether x is false."}),
      {.name = "cast",
       .summary = "x as another dtype.",
       .inputs = {{"x", kAllTypes}},
       .attributes = {{.name = "to",
                       .type = AttributeType::kString,
                       .choices = {"bool", "uint8", "int32", "int64", "float16", "bfloat16",
                                   "float32", "float64"}}},
       .outputs = {"y"},
       .run = RunCast,
       .notes = "An integer wraps to a narrower one. A float is truncated to an integer; where "
                "ONNX leaves the result open, it saturates, and NaN gives 0. Everything but zero "
                "is true. The 16-bit floats are rounded to nearest from float32, as in PyTorch."},
      {.name = "reshape",
       .summary = "The elements of x under another shape.",
       .inputs = {{"x", kAllTypes}, {"shape", kIndexTypes}},
       .attributes = {{"allowzero", AttributeType::kBool, false}},
       .outputs = {"y"},
       .run = RunReshape,
       .notes = "As in ONNX, one dim may be -1 and is inferred, and a 0 copies the same dim of x "
                "unless allowzero is set."},
  };
}

}  // namespace sparseops
