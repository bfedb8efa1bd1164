// The gradients of PyTorch's embedding_bag. A row's gradient is the sum over all the keys that
// refer to the row, so the Pool kernel computes it.
#include <algorithm>

#include "kernels/core/sort.h"
#include "kernels/ops/cast.h"
#include "kernels/ops/embedding_call.h"
#include "kernels/ops/registry.h"

namespace sparseops {
namespace {

// The keys of a call, grouped by row. The rows are in ascending order, and the keys of a group are
// in the order of the input.
struct RowGroups {
  Buffer<int64_t> rows;
  Buffer<int64_t> positions;  // the keys' positions in the input, group after group
  Offsets offsets;
};

absl::StatusOr<RowGroups> GroupByRow(std::span<const int64_t> keys, int64_t num_rows) {
  ASSIGN_OR_RETURN(const Buffer<KeyPosition> sorted, SortKeys(keys, num_rows));
  RowGroups groups = {Buffer<int64_t>(keys.size()), Buffer<int64_t>(keys.size())};
  Buffer<int64_t> counts(keys.size(), 0);
  int64_t group = -1;
  for (size_t i = 0; i < sorted.size(); ++i) {
    group += i == 0 || sorted[i].key != sorted[i - 1].key;
    groups.rows[group] = sorted[i].key;
    groups.positions[i] = sorted[i].position;
    ++counts[group];
  }
  groups.rows.resize(group + 1);
  groups.offsets = Offsets::FromCounts(std::span(counts).first(group + 1));
  return groups;
}

// Computes the row gradients for the modes sum and mean. Each key contributes its bag's gradient,
// times its scale.
template <typename T>
absl::Status SumGradients(const OpCall& call, const BagSet& set, const RowGroups& groups,
                          const Tensor& grad, const Tensor& out) {
  const Bags bags = set.bags();
  Buffer<int64_t> bag_of_key(bags.total());
  for (int64_t bag = 0; bag < bags.size(); ++bag) {
    std::fill_n(bag_of_key.begin() + bags.start(bag), bags.length(bag), bag);
  }
  const Strided gradients = RowsOf(grad);
  Buffer<int64_t> addresses(bags.total());
  Buffer<T> scales(set.scaled() ? bags.total() : 0);
  for (int64_t i = 0; i < bags.total(); ++i) {
    const int64_t position = groups.positions[i];
    addresses[i] = gradients.Address(bag_of_key[position]);
    if (set.scaled()) scales[i] = set.Scale<T>(bag_of_key[position], position);
  }
  // Dividing by a key's frequency is taking the mean of its group.
  const BagSet by_row(
      {.bags = groups.offsets.bags(),
       .pooling = call.attributes().Bool("scale_grad_by_freq") ? Pooling::kMean : Pooling::kSum,
       .number = kDTypeOf<T>});
  PoolJob job = by_row.Forward(RowList::At(addresses), kDTypeOf<T>, out.dim(1), RowsOf(out));
  job.weights = set.scaled() ? scales.data() : nullptr;
  return PoolRows(call.stream(), {&job, 1});
}

// Computes the row gradients for the mode max. Each key contributes its bag's gradient in the
// columns where its row was the maximum. These shares are computed a few columns at a time, since
// together they could be far larger than the inputs and the result.
absl::Status SumMaxShares(const OpCall& call, const BagSet& set, const RowGroups& groups,
                          const Tensor& grad, const Tensor& out) {
  constexpr int64_t kShareCount = 1 << 21;
  constexpr int64_t kColumnStep = 16;
  Stream& stream = call.stream();
  ASSIGN_OR_RETURN(const Tensor weight, call.OnDevice("weight"));
  ASSIGN_OR_RETURN(const RowList rows,
                   RowList::Indexed(RowsOf(weight), weight.dim(0), {"indices"}, set.keys()));
  const int64_t dim = weight.dim(1);
  const int64_t steps = std::max<int64_t>(kShareCount / rows.size() / kColumnStep, 1);
  const int64_t width = std::min(dim, steps * kColumnStep);
  ASSIGN_OR_RETURN(const Tensor shares, stream.Allocate(out.dtype(), {rows.size(), width}));
  ASSIGN_OR_RETURN(const RowList by_row,
                   RowList::Indexed(RowsOf(shares), rows.size(), {"keys"}, groups.positions));

  for (int64_t column = 0; column < dim; column += width) {
    const int64_t columns = std::min(width, dim - column);
    RETURN_IF_ERROR(
        stream.BagBackward({.kind = BagBackwardJob::Kind::kMaxShare,
                            .rows = rows.Shifted(column * SizeOf(weight.dtype())),
                            .bags = set.bags(),
                            .dtype = weight.dtype(),
                            .dim = columns,
                            .gradients = RowsOf(grad).Shifted(column * SizeOf(grad.dtype())),
                            .out = RowsOf(shares)}));
    const PoolJob job = {.rows = by_row,
                         .bags = groups.offsets.bags(),
                         .dtype = out.dtype(),
                         .dim = columns,
                         .out = RowsOf(out).Shifted(column * SizeOf(out.dtype()))};
    RETURN_IF_ERROR(PoolRows(stream, {&job, 1}));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> RowGradients(const OpCall& call, const BagSet& set, const RowGroups& groups,
                                    const Tensor& grad) {
  ASSIGN_OR_RETURN(const Tensor out,
                   call.stream().Allocate(grad.dtype(), {std::ssize(groups.rows), grad.dim(1)}));
  const auto sum = call.attributes().String("mode") == "max" ? SumMaxShares
                   : grad.dtype() == DType::kFloat64         ? SumGradients<double>
                                                             : SumGradients<float>;
  if (out.size() > 0) RETURN_IF_ERROR(sum(call, set, groups, grad, out));
  return Cast(call.stream(), out, call.Input("weight").dtype());
}

absl::Status ZeroAtPadding(Stream& stream, const CallBags& bags, const Tensor& dots) {
  const auto indices = bags.indices.span<const int64_t>();
  Buffer<int64_t> padded;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] == bags.padding) padded.push_back(RowsOf(dots).Address(i));
  }
  ASSIGN_OR_RETURN(const Tensor zero, stream.ToDevice(Tensor::Of(std::vector<double>{0})));
  return stream.Copy(
      {.from = RowList::Consecutive(Strided::Over(zero.data(), 0), std::ssize(padded)),
       .to = RowList::At(padded),
       .bytes = SizeOf(dots.dtype())});
}

absl::StatusOr<Tensor> SampleWeightGradients(const OpCall& call, const CallBags& bags,
                                             const Tensor& grad) {
  Stream& stream = call.stream();
  ASSIGN_OR_RETURN(const Tensor weight, call.OnDevice("weight"));
  ASSIGN_OR_RETURN(const RowList rows, RowList::Indexed(RowsOf(weight), weight.dim(0), {"indices"},
                                                        bags.indices.span<int64_t>()));
  ASSIGN_OR_RETURN(const Tensor dots, stream.Allocate(grad.dtype(), {rows.size()}));
  RETURN_IF_ERROR(stream.BagBackward({.kind = BagBackwardJob::Kind::kDot,
                                      .rows = rows,
                                      .bags = bags.offsets.bags(),
                                      .dtype = weight.dtype(),
                                      .dim = weight.dim(1),
                                      .gradients = RowsOf(grad),
                                      .out = RowsOf(dots)}));
  if (bags.padding) RETURN_IF_ERROR(ZeroAtPadding(stream, bags, dots));
  return Cast(stream, dots.Reshaped(bags.indices.shape()), weight.dtype());
}

absl::StatusOr<Tensors> EmbeddingBagBackward(OpCall& call) {
  ASSIGN_OR_RETURN(const int64_t num_bags, CheckBagShapes(call));
  const Tensor& weight = call.Input("weight");
  const Tensor& indices = call.Input("indices");
  RETURN_IF_ERROR(CheckShape("grad", call.Input("grad"), {num_bags, weight.dim(1)}));
  if (call.attributes().Bool("scale_grad_by_freq") && call.attributes().String("mode") == "max") {
    return Invalid("scale_grad_by_freq needs mode 'sum' or 'mean', not 'max'");
  }
  ASSIGN_OR_RETURN(const CallBags bags, ReadBags(call));
  RETURN_IF_ERROR(CheckIndices({"indices"}, bags.set.keys(), weight.dim(0)));
  ASSIGN_OR_RETURN(RowGroups groups, GroupByRow(bags.set.keys(), weight.dim(0)));
  RETURN_IF_ERROR(call.ReserveOutput(indices.dtype(), {std::ssize(groups.rows)}));
  RETURN_IF_ERROR(call.ReserveOutput(weight.dtype(), {std::ssize(groups.rows), weight.dim(1)}));
  const bool weighted = call.Has("per_sample_weights");
  if (weighted) RETURN_IF_ERROR(call.ReserveOutput(weight.dtype(), indices.shape()));

  ASSIGN_OR_RETURN(const Tensor grad, Cast(call.stream(), call.Input("grad"), bags.set.number()));
  Tensors outputs(weighted ? 3 : 2);
  ASSIGN_OR_RETURN(outputs[1], RowGradients(call, bags.set, groups, grad));
  if (weighted) {
    ASSIGN_OR_RETURN(outputs[2], SampleWeightGradients(call, bags, grad));
  }
  outputs[0] = indices.dtype() == DType::kInt64
                   ? Tensor::Of(std::move(groups.rows))
                   : Tensor::Of(std::vector<int32_t>(groups.rows.begin(), groups.rows.end()));
  return outputs;
}

}  // namespace

std::vector<OpDef> EmbeddingBackwardOps() {
  OpDef op = BagSignature();
  op.name = "embedding_bag_backward";
  op.summary = "The gradients of `embedding_bag`, for the rows of `weight` that `indices` names.";
  op.inputs.insert(op.inputs.begin(), {"grad", kFloatTypes});
  op.inputs[1].same_dtype_as = "grad";
  op.attributes.push_back({"scale_grad_by_freq", AttributeType::kBool, false});
  op.outputs = {"rows", "grad_rows", "grad_per_sample_weights"};
  op.run = EmbeddingBagBackward;
  op.notes =
      "`rows` ascends and leaves out the padding. `grad_per_sample_weights` is returned only with "
      "`per_sample_weights`. With `max`, the first of equal values takes the whole gradient, and a "
      "NaN counts as the largest. `scale_grad_by_freq` divides by each row's own count in the "
      "call, as PyTorch does on CUDA.";
  return {op};
}

}  // namespace sparseops
