#pragma once

#include <optional>

#include "kernels/core/offsets.h"

namespace sparseops {

absl::Status CheckFeatureCount(int64_t features);

// The keys of a lookup or update in their bags, checked as far as is possible without the tables.
struct FlatBatch {
  // In TorchRec's layout, on the host.
  struct Args {
    int64_t features;
    Tensor keys;
    std::optional<Tensor> lengths;
    std::optional<Tensor> offsets;
    std::optional<Tensor> weights;
    // How many bags each feature has, where they differ. Without lengths or offsets, each bag then
    // has one key.
    std::optional<Tensor> bags;
  };

  static absl::StatusOr<FlatBatch> Check(const Args& args);

  Bags BagsOf(int64_t feature) const {
    const Bags features = bags_of_features.bags();
    return offsets.bags().Slice(features.start(feature), features.length(feature));
  }
  // Null without weights.
  const float* WeightsOf(Bags bags) const {
    return weights ? weights->span<const float>().data() + bags.origin() : nullptr;
  }
  std::span<const int64_t> KeysOf(Bags bags) const {
    return keys.span<const int64_t>().subspan(bags.origin(), bags.total());
  }

  Tensor keys;  // int64
  std::optional<Tensor> weights;
  Offsets offsets;
  Offsets bags_of_features;
  bool bagged = false;  // if not, there is one feature with one bag, which is not pooled
};

// Host gradients must be finite float32, of the shapes of their lookup's outputs. Gives a bound on
// their magnitudes.
absl::StatusOr<float> CheckGradients(std::span<const Tensor> grads, std::span<const Shape> shapes);

}  // namespace sparseops
