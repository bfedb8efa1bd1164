// Validates the keys, bags and gradients of a lookup or an update. The server and the sharded
// client both use it.
#pragma once

#include <optional>

#include "kernels/core/offsets.h"

namespace sparseops {

absl::Status CheckFeatureCount(int64_t features);

// The keys of a lookup or an update, divided into bags and features. They have passed every check
// that does not need the tables. The batch shares its tensors with the Args that it was made from,
// and threads may read it concurrently.
struct FlatBatch {
  // Host tensors in TorchRec's layout: the keys of each bag, bag after bag and feature after
  // feature.
  struct Args {
    int64_t features;
    Tensor keys;
    std::optional<Tensor> lengths;
    std::optional<Tensor> offsets;
    std::optional<Tensor> weights;
    // The number of bags of each feature, for features that differ in it. If neither lengths nor
    // offsets is given with it, each bag has one key.
    std::optional<Tensor> bags;
  };

  static absl::StatusOr<FlatBatch> Check(const Args& args);

  Bags BagsOf(int64_t feature) const {
    const Bags features = bags_of_features.bags();
    return offsets.bags().Slice(features.start(feature), features.length(feature));
  }
  // Returns null if the batch has no weights.
  const float* WeightsOf(Bags bags) const {
    return weights ? weights->span<const float>().data() + bags.origin() : nullptr;
  }
  std::span<const int64_t> KeysOf(Bags bags) const {
    return keys.span<const int64_t>().subspan(bags.origin(), bags.total());
  }

  Tensor keys;  // int64
  std::optional<Tensor> weights;
  Offsets offsets;           // divides the keys into bags
  Offsets bags_of_features;  // divides the bags into features
  bool bagged = false;       // if false, there is one feature with one bag, which is not pooled
};

// Checks that host gradients are finite float32 and have the `shapes` of their lookup's outputs.
// Returns an upper bound on their magnitudes.
absl::StatusOr<float> CheckGradients(std::span<const Tensor> grads, std::span<const Shape> shapes);

}  // namespace sparseops
