// ONNX's reductions.
#include <bitset>

#include "kernels/ops/axis.h"
#include "kernels/ops/cast.h"
#include "kernels/ops/constant.h"
#include "kernels/ops/registry.h"
#include "kernels/rules/map.h"

namespace sparseops {
namespace {

using Axes = std::bitset<kMaxRank>;

// The function that is applied to each total once the reduction is done.
enum class Finish : uint8_t { kNothing, kDivideByCount, kSqrt, kLog };

struct ReduceSpec {
  std::string_view name;
  std::string_view summary;
  ReduceRule rule;
  Finish finish = Finish::kNothing;
  std::string_view notes;
};

absl::StatusOr<Axes> ReadAxes(const OpCall& call) {
  Axes reduced;
  if (call.Has("axes")) {
    RETURN_IF_ERROR(CheckRank("axes", call.Input("axes"), 1));
    ASSIGN_OR_RETURN(const Tensor axes, call.Indices("axes"));
    for (int64_t i = 0; i < axes.size(); ++i) {
      ASSIGN_OR_RETURN(const int axis, ResolveIndex(axes.span<int64_t>()[i], call.Input("x").rank(),
                                                    "axes[", i, "]"));
      reduced.set(axis);
    }
  }
  return reduced.none() && !call.attributes().Bool("noop_with_empty_axes") ? ~reduced : reduced;
}

Shape ReducedShape(const Shape& shape, Axes axes, bool keepdims) {
  Shape result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!axes[axis] || keepdims) result.push_back(axes[axis] ? 1 : shape[axis]);
  }
  return result;
}

DType KernelDType(const ReduceSpec& spec, DType dtype) {
  if (dtype == DType::kBool) return DType::kUInt8;
  const bool fractional = spec.finish != Finish::kNothing || spec.rule == ReduceRule::kLogSumExp;
  return fractional && kIntegerTypes.contains(dtype) ? DType::kFloat64 : Widen(dtype);
}

// Merges adjacent dims that are both kept or both reduced. In the result, kept dims are at even
// positions and reduced dims at odd ones. There is always a reduced dim, if only of size 1.
Shape MergeAxes(const Shape& shape, Axes axes) {
  Shape dims = {1};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (axes[axis] != (dims.size() % 2 == 0)) dims.push_back(1);
    dims.back() *= shape[axis];
  }
  if (dims.size() == 1) dims.insert(dims.begin(), {1, 1});
  return dims;
}

// Returns the position of the longest reduced dim. Reducing it first leaves the least work for
// later passes.
int LongestReduced(const Shape& dims) {
  size_t longest = 1;
  for (size_t i = 3; i < dims.size(); i += 2) {
    if (dims[i] > dims[longest]) longest = i;
  }
  return static_cast<int>(longest);
}

absl::StatusOr<Tensor> ReduceInPasses(Stream& stream, ReduceRule rule, Tensor x, Shape dims) {
  do {
    const int axis = LongestReduced(dims);
    ReduceJob job = {
        .rule = rule, .dtype = x.dtype(), .view = ViewAlong(dims, axis), .x = x.data()};
    dims[axis] = job.pieces();
    ASSIGN_OR_RETURN(Tensor out,
                     stream.Allocate(x.dtype(), {job.view.outer * job.pieces() * job.view.inner}));
    job.out = out.data();
    RETURN_IF_ERROR(stream.Reduce(job));
    x = std::move(out);
    rule = OverPieces(rule);
  } while (dims[LongestReduced(dims)] > 1);
  return x;
}

// Applies `finish` to the totals, and converts them to `dtype`. `count` is the number of values in
// each total.
absl::StatusOr<Tensor> ApplyFinish(Stream& stream, Finish finish, const Tensor& totals,
                                   int64_t count, DType dtype) {
  if (finish == Finish::kNothing) return Cast(stream, totals, dtype);
  ASSIGN_OR_RETURN(Tensor y, stream.Allocate(dtype, totals.shape()));
  RETURN_IF_ERROR(stream.Map({.rule = finish == Finish::kSqrt  ? kMapRule<scalar::SqrtRule>
                                      : finish == Finish::kLog ? kMapRule<scalar::LogRule>
                                                               : kMapRule<scalar::DivRule>,
                              .dtype = totals.dtype(),
                              .broadcast = Broadcast::Flat(totals.size()),
                              .operands = {{{totals.data(), totals.dtype()}}},
                              .out = {y.data(), dtype},
                              .constant = BitsAs(totals.dtype(), count)}));
  return y;
}

absl::StatusOr<Tensors> RunReduce(const ReduceSpec& spec, OpCall& call) {
  const Tensor& input = call.Input("x");
  ASSIGN_OR_RETURN(const Axes axes, ReadAxes(call));
  const Shape shape = ReducedShape(input.shape(), axes, call.attributes().Bool("keepdims"));
  RETURN_IF_ERROR(call.ReserveOutput(input.dtype(), shape));
  ASSIGN_OR_RETURN(const int64_t size, ByteSize(DType::kUInt8, shape));

  Stream& stream = call.stream();
  const Shape dims = input.size() == 0 ? Shape{1, 0, size} : MergeAxes(input.shape(), axes);
  ASSIGN_OR_RETURN(Tensor y, Cast(stream, input, KernelDType(spec, input.dtype())));
  ASSIGN_OR_RETURN(y, ReduceInPasses(stream, spec.rule, y, dims));
  const int64_t count = input.size() / std::max<int64_t>(size, 1);
  ASSIGN_OR_RETURN(y, ApplyFinish(stream, spec.finish, y, count, input.dtype()));
  return Tensors{y.Reshaped(shape)};
}

constexpr ReduceSpec kReductions[] = {
    {"reduce_sum", "Sums over `axes`, or over all of them, as ONNX's ReduceSum does.",
     ReduceRule::kSum, Finish::kNothing,
     "In every reduction an axis may be named twice, and 16-bit floats are computed in float32. "
     "Integer sums wrap. No values give 0."},
    {"reduce_mean", "Averages over `axes`.", ReduceRule::kSum, Finish::kDivideByCount,
     "Integers are averaged in float64, then converted as by `cast`. No values give NaN."},
    {"reduce_prod", "Multiplies over `axes`.", ReduceRule::kProduct, Finish::kNothing,
     "Integer products wrap. No values give 1."},
    {"reduce_max", "The largest value over `axes`.", ReduceRule::kMax, Finish::kNothing,
     "A NaN wins. No values give minus infinity, or the dtype's lowest value."},
    {"reduce_min", "The smallest value over `axes`.", ReduceRule::kMin, Finish::kNothing,
     "A NaN wins. No values give infinity, or the dtype's highest value."},
    {"reduce_l1", "Sums absolute values over `axes`.", ReduceRule::kAbsSum, Finish::kNothing,
     "Integer sums wrap."},
    {"reduce_l2", "The root of the sum of squares over `axes`.", ReduceRule::kSquareSum,
     Finish::kSqrt, "Integers are computed in float64, then converted as by `cast`."},
    {"reduce_sum_square", "Sums squares over `axes`.", ReduceRule::kSquareSum, Finish::kNothing,
     "Integer sums wrap."},
    {"reduce_log_sum", "The logarithm of the sum over `axes`.", ReduceRule::kSum, Finish::kLog,
     "Integers are computed in float64, then converted as by `cast`."},
    {"reduce_log_sum_exp", "The logarithm of the sum of exponentials over `axes`.",
     ReduceRule::kLogSumExp, Finish::kNothing,
     "Large values do not overflow. Integers are computed in float64, then converted as by `cast`; "
     "ONNX Runtime truncates each exponential."},
};

}  // namespace

std::vector<OpDef> ReduceOps() {
  std::vector<OpDef> ops;
  for (const ReduceSpec& spec : kReductions) {
    const bool compares = spec.rule == ReduceRule::kMax || spec.rule == ReduceRule::kMin;
    ops.push_back({
        .name = spec.name,
        .summary = spec.summary,
        .inputs = {{"x", compares ? kAllTypes : kFloatTypes | kIndexTypes},
                   {.name = "axes", .dtypes = kIndexTypes, .optional = true}},
        .attributes = {{"keepdims", AttributeType::kBool, true},
                       {"noop_with_empty_axes", AttributeType::kBool, false}},
        .outputs = {"y"},
        .run = [&spec](OpCall& call) { return RunReduce(spec, call); },
        .notes = spec.notes,
    });
  }
  return ops;
}

}  // namespace sparseops
