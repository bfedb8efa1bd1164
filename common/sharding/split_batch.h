// Splits a batch into the parts that its shards pool or update, and combines their results. These
// are pure functions, which know nothing of connections or retries.
//
// A shard gets only its own keys, without the padding, and only the bags that have some of those
// keys. It sums each bag, or takes its maximum. Dividing for a mean is left to Combine, since only
// the whole bag has the right divisor.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/api/checked_batch.h"

namespace sparseops::sharding {

// One shard's part of a batch.
struct BatchPart {
  // Returns the part as a batch of `features`, which come from FeaturesForShards.
  api::Batch ToBatch(std::span<const api::Feature> features) const {
    return {features, keys, lengths, std::nullopt, weights, Tensor::Of(bag_counts)};
  }

  // Returns the positions of a feature's bags.
  std::span<const int64_t> PositionsOf(int64_t feature) const {
    const Bags features = feature_offsets.bags();
    return std::span(positions).subspan(features.start(feature), features.length(feature));
  }

  Tensor keys;
  std::optional<Tensor> lengths;  // left out if every bag has one key
  std::optional<Tensor> weights;  // for an update, already divided by the whole bag's divisor
  Buffer<int64_t> bag_counts;     // the number of bags of each feature
  Buffer<int64_t> positions;      // for each bag, its row in the whole lookup's output
  Offsets feature_offsets;        // where each feature starts in `positions`
};

// Returns one part for each shard.
absl::StatusOr<std::vector<BatchPart>> Split(const api::CheckedBatch& batch, int shards);

// Returns the batch's features with the pooling that the shards are to use.
std::vector<api::Feature> FeaturesForShards(const api::CheckedBatch& batch);

// Returns the dtype to ask the shards for. They can round to `wanted` themselves only if their
// results need no further arithmetic.
DType DTypeForShards(const api::CheckedBatch& batch, DType wanted);

// Returns a part with only the features that are `kept`. It serves only for ToBatch.
BatchPart SelectFeatures(const BatchPart& part, const std::vector<bool>& kept);

// Returns the part's rows of an update's gradients, as one tensor for each feature.
absl::StatusOr<Tensors> SplitGradients(const api::CheckedBatch& batch, const BatchPart& part,
                                       const Tensors& grads);

// A shard's reply to its part of a lookup.
struct PartialOutputs {
  const BatchPart* part;
  std::vector<NamedTensor> tensors;  // one for each feature, with a row for each of the part's bags
};

// Fills in `outputs`, which have the batch's output shapes. `partials` is not empty, has every part
// that has keys, and is in the dtype that DTypeForShards chose.
void Combine(const api::CheckedBatch& batch, std::span<const PartialOutputs> partials,
             const Tensors& outputs);

}  // namespace sparseops::sharding
