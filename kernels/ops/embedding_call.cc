#include "kernels/ops/embedding_call.h"

#include "kernels/ops/axis.h"
#include "kernels/ops/cast.h"

namespace sparseops {
namespace {

absl::StatusOr<Offsets> ReadOffsets(const OpCall& call) {
  const Tensor& indices = call.Input("indices");
  if (!call.Has("offsets")) {
    // An empty input can describe a huge number of bags. If the output is empty too, they are not
    // listed.
    if (indices.size() == 0 && call.Input("weight").dim(1) == 0) return Offsets();
    return Offsets::Uniform(indices.dim(0), indices.dim(1));
  }
  ASSIGN_OR_RETURN(const Tensor offsets, call.OnHost("offsets"));
  const ListSize list = {"indices", indices.size()};
  return call.attributes().Bool("include_last_offset")
             ? Offsets::FromBoundaries("offsets", offsets, list)
             : Offsets::FromStarts("offsets", offsets, list);
}

}  // namespace

absl::StatusOr<int64_t> CheckBagShapes(const OpCall& call) {
  RETURN_IF_ERROR(CheckRank("weight", call.Input("weight"), 2));
  const Tensor& indices = call.Input("indices");
  if (call.Has("per_sample_weights")) {
    const std::string& mode = call.attributes().String("mode");
    if (mode != "sum") return Invalid("per_sample_weights needs mode 'sum', not '", mode, "'");
    RETURN_IF_ERROR(
        CheckShape("per_sample_weights", call.Input("per_sample_weights"), indices.shape()));
  }
  if (indices.rank() != (call.Has("offsets") ? 1 : 2)) {
    return Invalid("indices has shape ", indices.shape(),
                   ", but must be 1-D with offsets or 2-D without");
  }
  if (!call.Has("offsets")) return indices.dim(0);
  const int64_t entries = call.Input("offsets").size();
  return call.attributes().Bool("include_last_offset") ? std::max<int64_t>(entries - 1, 0)
                                                       : entries;
}

absl::StatusOr<CallBags> ReadBags(const OpCall& call) {
  const Tensor& weight = call.Input("weight");
  ASSIGN_OR_RETURN(Offsets offsets, ReadOffsets(call));
  ASSIGN_OR_RETURN(Tensor indices, call.Indices("indices"));
  const std::string& mode = call.attributes().String("mode");
  BagSet::Args args = {.keys = indices.span<int64_t>(),
                       .bags = offsets.bags(),
                       .pooling = mode == "sum"    ? Pooling::kSum
                                  : mode == "mean" ? Pooling::kMean
                                                   : Pooling::kMax,
                       .number = Widen(weight.dtype())};
  if (call.attributes().Has("padding_idx")) {
    const int64_t padding = call.attributes().Int("padding_idx");
    ASSIGN_OR_RETURN(args.padding_key, ResolveIndex(padding, weight.dim(0), "padding_idx"));
    // Removing the padding shifts the indices, so they are checked first, while an error can still
    // give the right position.
    RETURN_IF_ERROR(CheckIndices({"indices"}, args.keys, weight.dim(0)));
  }
  Tensor weights;
  if (call.Has("per_sample_weights")) {
    weights = call.Input("per_sample_weights");
    if (weights.dtype() != args.number) {
      ASSIGN_OR_RETURN(weights, Cast(call.stream(), weights, args.number));
    }
    ASSIGN_OR_RETURN(weights, call.stream().ToHost(weights));
    args.weights = weights.data();
  }
  return CallBags{std::move(indices), std::move(weights), std::move(offsets), args.padding_key,
                  BagSet(args)};
}

OpDef BagSignature() {
  return {
      .inputs = {{"weight", kFloatTypes},
                 {"indices", kIndexTypes},
                 {.name = "offsets", .dtypes = kIndexTypes, .optional = true},
                 {"per_sample_weights", kFloatTypes, "weight", /*optional=*/true}},
      .attributes = {{.name = "mode",
                      .type = AttributeType::kString,
                      .default_value = "mean",
                      .choices = {"sum", "mean", "max"}},
                     {"include_last_offset", AttributeType::kBool, false},
                     {.name = "padding_idx", .type = AttributeType::kInt, .optional = true}},
  };
}

}  // namespace sparseops
