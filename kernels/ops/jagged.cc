// FBGEMM's ops that move runs of jagged data.
#include <algorithm>

#include "kernels/ops/constant.h"
#include "kernels/ops/registry.h"

namespace sparseops {
namespace {

using Runs = Buffer<SpliceJob::Run>;

// Builds an output of `shape` from runs of an input. The caller has already reserved the output.
absl::StatusOr<Tensor> Splice(const OpCall& call, std::string_view input, const Runs& runs,
                              const Shape& shape, uint64_t padding = 0) {
  ASSIGN_OR_RETURN(const Tensor x, call.OnDevice(input));
  ASSIGN_OR_RETURN(Tensor out, call.stream().Allocate(x.dtype(), shape));
  RETURN_IF_ERROR(call.stream().Splice(
      {runs.data(), std::ssize(runs), x.dtype(), x.data(), out.data(), padding}));
  return out;
}

absl::StatusOr<Offsets> ReadOffsets(const OpCall& call, std::string_view name, ListSize list) {
  ASSIGN_OR_RETURN(const Tensor offsets, call.OnHost(name));
  return Offsets::FromScaledBoundaries(name, offsets, 1, list);
}

absl::StatusOr<Tensors> JaggedToPaddedDense(OpCall& call) {
  const Tensor& values = call.Input("values");
  if (values.rank() == 0) return Invalid("values has shape [], but needs at least one dim");
  ASSIGN_OR_RETURN(const Offsets offsets, ReadOffsets(call, "offsets", {"values", values.dim(0)}));
  const Bags bags = offsets.bags();
  const int64_t max_length = call.attributes().Int("max_lengths");
  Shape shape = values.shape();
  shape[0] = max_length;
  shape.insert(shape.begin(), bags.size());
  RETURN_IF_ERROR(call.ReserveOutput(values.dtype(), shape));

  const int64_t width = values.size(1);
  Runs runs(bags.size());
  for (int64_t bag = 0; bag < bags.size(); ++bag) {
    runs[bag] = {bags.offsets()[bag] * width, std::min(bags.length(bag), max_length) * width,
                 (bag + 1) * max_length * width};
  }
  const uint64_t padding = BitsAs(values.dtype(), call.attributes().Get("padding_value"));
  ASSIGN_OR_RETURN(const Tensor dense, Splice(call, "values", runs, shape, padding));
  return Tensors{dense};
}

absl::StatusOr<Tensors> DenseToJagged(OpCall& call) {
  const Tensor& dense = call.Input("dense");
  if (dense.rank() < 2) {
    return Invalid("dense has shape ", dense.shape(), ", but needs at least two dims");
  }
  if (call.Has("x_offsets") == call.Has("offsets")) {
    return Invalid("needs either x_offsets or offsets, which are two names for one input");
  }
  const std::string_view name = call.Has("offsets") ? "offsets" : "x_offsets";
  RETURN_IF_ERROR(CheckShape(name, call.Input(name), {dense.dim(0) + 1}));
  const bool sized = call.attributes().Has("total_L");
  const ListSize list = {"rows of total_L", sized ? call.attributes().Int("total_L") : INT64_MAX};
  ASSIGN_OR_RETURN(const Offsets offsets, ReadOffsets(call, name, list));
  const Bags bags = offsets.bags();
  Shape shape(dense.shape().begin() + 1, dense.shape().end());
  shape[0] = sized ? list.size : bags.offsets().back();
  RETURN_IF_ERROR(call.ReserveOutput(dense.dtype(), shape));

  const int64_t width = dense.size(2);
  Runs runs(bags.size() + 2);
  runs.front() = {0, 0, bags.origin() * width};
  for (int64_t bag = 0; bag < bags.size(); ++bag) {
    runs[bag + 1] = {bag * dense.dim(1) * width, std::min(bags.length(bag), dense.dim(1)) * width,
                     bags.offsets()[bag + 1] * width};
  }
  runs.back() = {0, 0, shape[0] * width};
  ASSIGN_OR_RETURN(const Tensor values, Splice(call, "dense", runs, shape));
  return Tensors{values};
}

absl::Status CheckPermuteShapes(const OpCall& call) {
  RETURN_IF_ERROR(CheckRank("permute", call.Input("permute"), 1));
  RETURN_IF_ERROR(CheckRank("lengths", call.Input("lengths"), 2));
  RETURN_IF_ERROR(CheckRank("values", call.Input("values"), 1));
  if (!call.Has("weights")) return absl::OkStatus();
  return CheckShape("weights", call.Input("weights"), call.Input("values").shape());
}

absl::StatusOr<Tensors> Permute2dSparseData(OpCall& call) {
  RETURN_IF_ERROR(CheckPermuteShapes(call));
  ASSIGN_OR_RETURN(const Tensor permute, call.Indices("permute"));
  ASSIGN_OR_RETURN(const Tensor lengths, call.OnHost("lengths"));
  const int64_t batch = lengths.dim(1);
  const Shape lengths_shape = {permute.size(), batch};
  RETURN_IF_ERROR(call.ReserveOutput(lengths.dtype(), lengths_shape));
  RETURN_IF_ERROR(CheckIndices({"permute"}, permute.span<int64_t>(), lengths.dim(0)));
  ASSIGN_OR_RETURN(const Offsets offsets,
                   Offsets::FromLengths("lengths", lengths.Reshaped({lengths.size()}),
                                        {"values", call.Input("values").size()}));

  Runs length_runs;
  Runs value_runs;
  int64_t total = 0;
  for (const int64_t feature : permute.span<int64_t>()) {
    const Bags bags = offsets.bags().Slice(feature * batch, batch);
    if (__builtin_add_overflow(total, bags.total(), &total)) return Invalid("too many values");
    length_runs.push_back({feature * batch, batch, (std::ssize(length_runs) + 1) * batch});
    value_runs.push_back({bags.origin(), bags.total(), total});
  }
  const BoundAttributes& attributes = call.attributes();
  if (attributes.Has("permuted_lengths_sum") && attributes.Int("permuted_lengths_sum") != total) {
    return Invalid("permuted_lengths_sum = ", attributes.Int("permuted_lengths_sum"),
                   ", but the permuted lengths sum to ", total);
  }

  Tensors outputs(1);
  ASSIGN_OR_RETURN(outputs[0], Splice(call, "lengths", length_runs, lengths_shape));
  for (const std::string_view input : {"values", "weights"}) {
    if (!call.Has(input)) continue;
    RETURN_IF_ERROR(call.ReserveOutput(call.Input(input).dtype(), {total}));
    ASSIGN_OR_RETURN(outputs.emplace_back(), Splice(call, input, value_runs, {total}));
  }
  return outputs;
}

AttributeSpec Count(std::string_view name, bool optional) {
  return {.name = name,
          .type = AttributeType::kInt,
          .range = Range::kNonNegative,
          .optional = optional};
}

}  // namespace

std::vector<OpDef> JaggedOps() {
  return {
      {.name = "permute_2d_sparse_data",
       .summary = "Reorders, repeats or drops the features of a batch whose `lengths` is "
                  "[features, samples].",
       .inputs = {{"permute", kIndexTypes},
                  {"lengths", kIndexTypes},
                  {"values", kAllTypes},
                  {.name = "weights", .dtypes = kAllTypes, .optional = true}},
       .attributes = {Count("permuted_lengths_sum", /*optional=*/true)},
       .outputs = {"permuted_lengths", "permuted_values", "permuted_weights"},
       .run = Permute2dSparseData,
       .notes = "`permuted_weights` is returned only with `weights`. Unlike in FBGEMM, `permute`, "
                "`lengths` and `permuted_lengths_sum` are checked."},
      {.name = "jagged_to_padded_dense",
       .summary = "Cuts or pads each run of rows of `values` to `max_lengths` rows.",
       .inputs = {{"values", kAllTypes}, {"offsets", kIndexTypes}},
       .attributes = {Count("max_lengths", /*optional=*/false),
                      {"padding_value", AttributeType::kNumber, int64_t{0}, Range::kAny}},
       .outputs = {"dense"},
       .run = JaggedToPaddedDense,
       .notes = "There is one jagged level, so `offsets` is one array and `max_lengths` one number "
                "where FBGEMM takes lists. `padding_value` is converted as by `cast`."},
      {.name = "dense_to_jagged",
       .summary = "Keeps the first `x_offsets[b + 1] - x_offsets[b]` rows of each `dense[b]`.",
       .inputs = {{"dense", kAllTypes},
                  {.name = "x_offsets", .dtypes = kIndexTypes, .optional = true},
                  {.name = "offsets", .dtypes = kIndexTypes, .optional = true}},
       .attributes = {Count("total_L", /*optional=*/true)},
       .outputs = {"values"},
       .run = DenseToJagged,
       .notes =
           "`offsets` is another name for `x_offsets`. There is one jagged level, so it is one "
           "array where FBGEMM takes a list, and it is not returned. The result has `total_L` "
           "rows, by default the last offset; those that `dense` does not fill are zero."},
  };
}

}  // namespace sparseops
