// Reductions over segments of rows.
#include <algorithm>

#include "kernels/core/sort.h"
#include "kernels/ops/cast.h"
#include "kernels/ops/pool.h"
#include "kernels/ops/registry.h"

namespace sparseops {
namespace {

// Runs `job` into a new output, which the caller has already reserved.
absl::StatusOr<Tensors> PoolInto(Stream& stream, PoolJob job, DType dtype, const Shape& shape) {
  ASSIGN_OR_RETURN(Tensor output, stream.Allocate(Widen(job.dtype), shape));
  job.out = RowsOf(output);
  if (output.size() > 0) RETURN_IF_ERROR(PoolRows(stream, {&job, 1}));
  ASSIGN_OR_RETURN(output, Cast(stream, output, dtype));
  return Tensors{output};
}

absl::StatusOr<Tensors> SegmentSumCsr(OpCall& call) {
  const DType dtype = call.Input("values").dtype();
  ASSIGN_OR_RETURN(const Tensor csr_seg, call.OnHost("csr_seg"));
  ASSIGN_OR_RETURN(
      const Offsets offsets,
      Offsets::FromScaledBoundaries("csr_seg", csr_seg, call.attributes().Int("batch_size"),
                                    {"values", call.Input("values").size()}));
  const Bags segments = offsets.bags();
  RETURN_IF_ERROR(call.ReserveOutput(dtype, {segments.size()}));

  ASSIGN_OR_RETURN(const Tensor values, call.OnDevice("values"));
  const RowList all = RowList::Consecutive(RowsOf(values.Reshaped({values.size()})), values.size());
  const PoolJob job = {.rows = all.Slice(segments.origin(), segments.total()),
                       .bags = segments,
                       .dtype = dtype,
                       .dim = 1};
  return PoolInto(call.stream(), job, dtype, {segments.size()});
}

absl::StatusOr<Offsets> ReadSegments(const OpCall& call) {
  if (call.Has("lengths") == call.Has("offsets")) return Invalid("needs either lengths or offsets");
  const std::string_view name = call.Has("lengths") ? "lengths" : "offsets";
  ASSIGN_OR_RETURN(const Tensor cuts, call.OnHost(name));
  const ListSize list = {"rows of data", call.Input("data").dim(0)};
  return call.Has("lengths") ? Offsets::FromLengths(name, cuts, list)
                             : Offsets::FromBoundaries(name, cuts, list);
}

absl::StatusOr<Tensors> SegmentReduce(OpCall& call) {
  Shape shape = call.Input("data").shape();
  const DType dtype = call.Input("data").dtype();
  if (shape.empty()) return Invalid("data has shape [], but needs at least one dim");
  ASSIGN_OR_RETURN(const Offsets offsets, ReadSegments(call));
  shape[0] = offsets.bags().size();
  RETURN_IF_ERROR(call.ReserveOutput(dtype, shape));

  const std::string& reduce = call.attributes().String("reduce");
  const BagSet segments({.bags = offsets.bags(),
                         .pooling = reduce == "sum"    ? Pooling::kSum
                                    : reduce == "mean" ? Pooling::kMean
                                    : reduce == "max"  ? Pooling::kMax
                                                       : Pooling::kMin,
                         .number = Widen(dtype)});
  ASSIGN_OR_RETURN(const Tensor data, call.OnDevice("data"));
  PoolJob job =
      segments.Forward(RowList::Consecutive(RowsOf(data), data.dim(0)), dtype, data.size(1), {});
  job.fill = call.attributes().Float("fill");
  return PoolInto(call.stream(), job, dtype, shape);
}

absl::StatusOr<Shape> UnsortedSumShape(const OpCall& call) {
  const Shape& data = call.Input("data").shape();
  const Shape& ids = call.Input("segment_ids").shape();
  const auto [in_ids, in_data] = std::ranges::mismatch(ids, data);
  if (in_ids != ids.end()) {
    return Invalid("segment_ids has shape ", ids, ", but must have the first dims of data, ", data);
  }
  Shape shape = {call.attributes().Int("num_segments")};
  shape.insert(shape.end(), in_data, data.end());
  return shape;
}

absl::StatusOr<Tensors> UnsortedSegmentSum(OpCall& call) {
  const DType dtype = call.Input("data").dtype();
  ASSIGN_OR_RETURN(const Shape shape, UnsortedSumShape(call));
  RETURN_IF_ERROR(call.ReserveOutput(dtype, shape));
  ASSIGN_OR_RETURN(const Tensor segment_ids, call.Indices("segment_ids"));
  const auto ids = segment_ids.span<const int64_t>();
  const auto past =
      std::ranges::find_if(ids, [count = shape[0]](int64_t id) { return id >= count; });
  if (past != ids.end())
    return CheckIndices({"segment_ids", past - ids.begin()}, {past, 1}, shape[0]);

  ASSIGN_OR_RETURN(const Tensor data, Cast(call.stream(), call.Input("data"),
                                           dtype == DType::kUInt8 ? DType::kInt32 : dtype));
  const int64_t dim = data.size(segment_ids.rank());
  const Strided rows = Strided::Over(data.data(), dim * SizeOf(data.dtype()));
  // An empty output can have a huge number of segments, so they are not listed.
  if (dim == 0) return PoolInto(call.stream(), {.dtype = dtype, .dim = 0}, dtype, shape);

  // The rows of negative ids go to a first group, which is left out.
  Buffer<int64_t> addresses(ids.size());
  const Offsets offsets = Offsets::FromBuckets(CountingSort(
      std::ssize(ids), shape[0] + 1, [ids](int64_t i) { return std::max<int64_t>(ids[i] + 1, 0); },
      [rows, to = addresses.data()](int64_t i, int64_t place) { to[place] = rows.Address(i); }));
  const Bags segments = offsets.bags().Slice(1, shape[0]);
  const PoolJob job = {.rows = RowList::At(addresses).Slice(segments.origin(), segments.total()),
                       .bags = segments,
                       .dtype = data.dtype(),
                       .dim = dim};
  return PoolInto(call.stream(), job, dtype, shape);
}

}  // namespace

std::vector<OpDef> SegmentOps() {
  return {
      {.name = "segment_sum_csr",
       .summary =
           "Sums `values[csr_seg[s] * batch_size : csr_seg[s + 1] * batch_size]` for each s.",
       .inputs = {{"csr_seg", kIndexTypes}, {"values", kFloatTypes | kIndexTypes}},
       .attributes = {{.name = "batch_size",
                       .type = AttributeType::kInt,
                       .range = Range::kNonNegative}},
       .outputs = {"sums"},
       .run = SegmentSumCsr,
       .notes = "`values` is read flat, and integer sums wrap. Unlike in FBGEMM, boundaries are "
                "checked and 16-bit floats are summed in float32."},
      {.name = "segment_reduce",
       .summary = "Reduces runs of rows of `data`, cut by `lengths` or by `offsets`, which has one "
                  "more entry.",
       .inputs = {{"data", kFloatTypes},
                  {.name = "lengths", .dtypes = kIndexTypes, .optional = true},
                  {.name = "offsets", .dtypes = kIndexTypes, .optional = true}},
       .attributes = {{.name = "reduce",
                       .type = AttributeType::kString,
                       .choices = {"sum", "mean", "max", "min"}},
                      {"fill", AttributeType::kFloat, 0.0, Range::kAny}},
       .outputs = {"output"},
       .run = SegmentReduce,
       .notes = "A NaN wins `max` and `min`. Unlike in PyTorch, an empty segment gives `fill` in "
                "every mode, and the segments must cover all of `data`."},
      {.name = "unsorted_segment_sum",
       .summary = "Sums the rows of `data` that share a segment id, as TensorFlow's op does.",
       .inputs = {{"data", kNumberTypes}, {"segment_ids", kIndexTypes}},
       .attributes = {{.name = "num_segments",
                       .type = AttributeType::kInt,
                       .range = Range::kNonNegative}},
       .outputs = {"output"},
       .run = UnsortedSegmentSum,
       .notes = "Rows with a negative id are dropped, and integer sums wrap. An id of "
                "`num_segments` or more is an error on every device."},
  };
}

}  // namespace sparseops
