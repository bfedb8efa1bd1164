#include "kernels/core/flat_batch.h"

#include <algorithm>
#include <cmath>

#include "kernels/core/magnitude.h"

namespace sparseops {
namespace {

constexpr int64_t kMaxFeatures = 1 << 16;

absl::StatusOr<Offsets> SplitKeysIntoBags(const FlatBatch::Args& args) {
  const ListSize list = {"keys", args.keys.size()};
  if (args.lengths && args.offsets) return Invalid("give lengths or offsets, not both");
  if (args.lengths) return Offsets::FromLengths("lengths", *args.lengths, list);
  if (args.offsets) return Offsets::FromBoundaries("offsets", *args.offsets, list);
  if (args.bags) return Offsets::Uniform(list.size, 1);
  if (args.features == 1) return Offsets::Uniform(1, list.size);
  return Invalid("with ", args.features, " features, lengths or offsets is required");
}

absl::StatusOr<Offsets> SplitBagsIntoFeatures(const FlatBatch::Args& args, int64_t bags) {
  if (args.bags) {
    RETURN_IF_ERROR(CheckShape("bags", *args.bags, {args.features}));
    return Offsets::FromLengths("bags", *args.bags, {"lengths", bags});
  }
  if (bags % args.features == 0) return Offsets::Uniform(args.features, bags / args.features);
  return Invalid(args.lengths ? "lengths" : "offsets", " describes ", bags,
                 " bags, which is not a multiple of the ", args.features, " features");
}

}  // namespace

absl::Status CheckFeatureCount(int64_t features) {
  if (features >= 1 && features <= kMaxFeatures) return absl::OkStatus();
  return Invalid("there are ", features, " features, but must be 1 to ", kMaxFeatures);
}

absl::StatusOr<FlatBatch> FlatBatch::Check(const Args& args) {
  RETURN_IF_ERROR(CheckFeatureCount(args.features));
  FlatBatch batch = {.weights = args.weights, .bagged = args.lengths || args.offsets || args.bags};
  RETURN_IF_ERROR(CheckRank("keys", args.keys, 1));
  ASSIGN_OR_RETURN(batch.keys, AsInt64("keys", args.keys));
  if (args.weights) {
    RETURN_IF_ERROR(CheckDType("weights", *args.weights, {DType::kFloat32}));
    RETURN_IF_ERROR(CheckShape("weights", *args.weights, args.keys.shape()));
  }
  ASSIGN_OR_RETURN(batch.offsets, SplitKeysIntoBags(args));
  ASSIGN_OR_RETURN(batch.bags_of_features,
                   SplitBagsIntoFeatures(args, batch.offsets.bags().size()));
  return batch;
}

absl::StatusOr<float> CheckGradients(std::span<const Tensor> grads, std::span<const Shape> shapes) {
  if (grads.size() != shapes.size()) {
    return Invalid("there are ", grads.size(), " grad arrays, but the lookup has ", shapes.size(),
                   " outputs");
  }
  float largest = 0;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const std::string name = shapes.size() == 1 ? "grad" : Cat("grad[", i, "]");
    RETURN_IF_ERROR(CheckDType(name, grads[i], {DType::kFloat32}));
    RETURN_IF_ERROR(CheckShape(name, grads[i], shapes[i]));
    largest = std::max(largest, BoundMagnitude(grads[i].span<const float>()));
    if (std::isinf(largest)) RETURN_IF_ERROR(CheckFinite(name, grads[i]));
  }
  return largest;
}

}  // namespace sparseops
