#include "common/sharding/split_batch.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/core/shard.h"

namespace sparseops::sharding {
namespace {

using api::CheckedBatch;

// The arrays of a BatchPart while Split fills them. Each has an entry for every key of the part.
struct PartBuilder {
  Buffer<int64_t> keys;
  Buffer<float> weights;
  Buffer<int32_t> bag_ends;
  int32_t key_count = 0;
  int32_t bag_count = 0;
  int64_t last_bag = -1;  // numbered across all features
};

// Returns a job without rows, which is how a BagSet shows its weights and divisors.
PoolJob JobOf(const BagSet& set) { return set.Forward({}, DType::kFloat32, 0, {}); }

template <typename Rule>
void Accumulate(const float* from, float* to, int64_t dim) {
  for (int64_t i = 0; i < dim; ++i) to[i] = Rule::Combine(to[i], from[i]);
}

template <typename Half>
void Round(Strided from, Strided to, int64_t rows, int64_t dim) {
  for (int64_t row = 0; row < rows; ++row) {
    std::transform(from.Row<float>(row), from.Row<float>(row) + dim, to.Row<Half>(row),
                   [](float value) { return Half(value); });
  }
}

// Combines the shards' results for one feature into `out`, which has the same dtype as they do.
void CombineFeature(const CheckedBatch::Part& whole, int64_t feature,
                    std::span<const PartialOutputs> partials, Strided out) {
  const int64_t bags = whole.bags.bags().size();
  const int64_t row_bytes = RowsOf(partials[0].tensors[feature].tensor).stride;
  std::vector<uint8_t> has_row(bags);
  for (const auto& [part, tensors] : partials) {
    const Strided rows = RowsOf(tensors[feature].tensor);
    int64_t row = 0;
    for (const int64_t bag : part->PositionsOf(feature)) {
      if (std::exchange(has_row[bag], 1) == 0) {
        std::memcpy(out.Row<void>(bag), rows.Row<void>(row++), row_bytes);
      } else if (whole.rule.pooling == api::Pooling::kMax) {
        Accumulate<scalar::MaxRule>(rows.Row<float>(row++), out.Row<float>(bag), whole.dim);
      } else {
        Accumulate<scalar::SumRule>(rows.Row<float>(row++), out.Row<float>(bag), whole.dim);
      }
    }
  }
  const auto* divisors = static_cast<const float*>(JobOf(whole.bags).divisors);
  for (int64_t bag = 0; bag < bags; ++bag) {
    const float divisor = divisors != nullptr ? divisors[bag] : 1;
    if (has_row[bag] == 0 || divisor == 0) {
      std::memset(out.Row<void>(bag), 0, row_bytes);
    } else if (divisor != 1) {
      for (float& value : std::span(out.Row<float>(bag), whole.dim)) value /= divisor;
    }
  }
}

}  // namespace

absl::StatusOr<std::vector<BatchPart>> Split(const CheckedBatch& batch, int shards) {
  if (batch.key_count() > INT32_MAX) {
    return Invalid("there are ", batch.key_count(), " keys; the limit is ", INT32_MAX);
  }

  // The first pass finds each key's shard, so that the second never has to grow an array.
  Buffer<int32_t> owners(batch.key_count());
  std::vector<int64_t> sizes(shards);
  int32_t* owner = owners.data();
  bool scaled = false;  // the weights are to be divided by their bags' divisors
  for (const CheckedBatch::Part& feature : batch.parts()) {
    scaled |= batch.use() == CheckedBatch::Use::kUpdate && feature.bags.scaled();
    for (const int64_t key : feature.bags.keys()) {
      ++sizes[*owner++ = static_cast<int32_t>(ShardOf(key, shards))];
    }
  }

  const bool weighted = scaled || batch.weighted();
  std::vector<BatchPart> parts(shards);
  std::vector<PartBuilder> builders(shards);
  for (int shard = 0; shard < shards; ++shard) {
    builders[shard].keys.resize(sizes[shard]);
    builders[shard].bag_ends.resize(sizes[shard]);
    builders[shard].weights.resize(weighted ? sizes[shard] : 0);
    parts[shard].positions.resize(sizes[shard]);
  }

  owner = owners.data();
  int64_t bag_number = 0;
  for (const CheckedBatch::Part& feature : batch.parts()) {
    const BagSet& set = feature.bags;
    const Bags bags = set.bags();
    const auto* weights = static_cast<const float*>(JobOf(set).weights);
    for (int64_t bag = 0, i = 0; bag < bags.size(); ++bag, ++bag_number) {
      // Whether a key starts a new bag on its shard is unpredictable, so nothing branches on it.
      for (const int64_t end = bags.start(bag + 1); i < end; ++i, ++owner) {
        PartBuilder& to = builders[*owner];
        if (weighted) to.weights[to.key_count] = scaled ? set.Scale<float>(bag, i) : weights[i];
        to.keys[to.key_count++] = set.keys()[i];
        to.bag_count += std::exchange(to.last_bag, bag_number) != bag_number;
        to.bag_ends[to.bag_count - 1] = to.key_count;
        parts[*owner].positions[to.bag_count - 1] = bag;
      }
    }
    for (int shard = 0; shard < shards; ++shard) {
      parts[shard].bag_counts.push_back(builders[shard].bag_count);  // a running total for now
    }
  }

  for (int shard = 0; shard < shards; ++shard) {
    PartBuilder& built = builders[shard];
    BatchPart& part = parts[shard];
    part.keys = Tensor::Of(std::move(built.keys));
    if (weighted) part.weights = Tensor::Of(std::move(built.weights));
    part.positions.resize(built.bag_count);
    Buffer<int64_t>& counts = part.bag_counts;
    std::adjacent_difference(counts.begin(), counts.end(), counts.begin());
    part.feature_offsets = Offsets::FromCounts(counts);
    if (built.bag_count == built.key_count) continue;
    Buffer<int32_t>& lengths = built.bag_ends;
    lengths.resize(built.bag_count);
    std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
    part.lengths = Tensor::Of(std::move(lengths));
  }
  return parts;
}

std::vector<api::Feature> FeaturesForShards(const CheckedBatch& batch) {
  std::vector<api::Feature> features(batch.features().begin(), batch.features().end());
  for (size_t f = 0; f < features.size(); ++f) {
    const bool is_max = batch.parts()[f].rule.pooling == api::Pooling::kMax;
    features[f].pooling = is_max ? api::Pooling::kMax : api::Pooling::kSum;
    features[f].padding_key.reset();
  }
  return features;
}

DType DTypeForShards(const CheckedBatch& batch, DType wanted) {
  const auto is_final = [](const CheckedBatch::Part& feature) {
    return JobOf(feature.bags).divisors == nullptr && feature.bags.bags().Longest() <= 1;
  };
  if (wanted == DType::kFloat32 || std::ranges::all_of(batch.parts(), is_final)) return wanted;
  return DType::kFloat32;
}

BatchPart SelectFeatures(const BatchPart& part, const std::vector<bool>& kept) {
  Buffer<int64_t> keys;
  Buffer<int32_t> lengths;
  Buffer<float> weights;
  BatchPart selected;
  for (int64_t f = 0, bag = 0, key = 0; f < std::ssize(kept); ++f) {
    if (kept[f]) selected.bag_counts.push_back(part.bag_counts[f]);
    for (const int64_t last_bag = bag + part.bag_counts[f]; bag < last_bag; ++bag) {
      const int32_t length = part.lengths ? part.lengths->span<int32_t>()[bag] : 1;
      if (kept[f]) lengths.push_back(length);
      for (const int64_t last_key = key + length; key < last_key; ++key) {
        if (kept[f]) keys.push_back(part.keys.span<int64_t>()[key]);
        if (kept[f] && part.weights) weights.push_back(part.weights->span<float>()[key]);
      }
    }
  }
  selected.keys = Tensor::Of(std::move(keys));
  selected.lengths = Tensor::Of(std::move(lengths));
  if (part.weights) selected.weights = Tensor::Of(std::move(weights));
  return selected;
}

absl::StatusOr<Tensors> SplitGradients(const CheckedBatch& batch, const BatchPart& part,
                                       const Tensors& grads) {
  Tensors split;
  for (const CheckedBatch::Part& feature : batch.parts()) {
    const std::span<const int64_t> positions = part.PositionsOf(std::ssize(split));
    ASSIGN_OR_RETURN(split.emplace_back(),
                     Tensor::Allocate(DType::kFloat32, {std::ssize(positions), feature.dim}));
    const Strided from = feature.Columns(grads);
    const Strided to = RowsOf(split.back());
    for (int64_t i = 0; i < std::ssize(positions); ++i) {
      std::memcpy(to.Row<void>(i), from.Row<void>(positions[i]), to.stride);
    }
  }
  return split;
}

void Combine(const CheckedBatch& batch, std::span<const PartialOutputs> partials,
             const Tensors& outputs) {
  const DType dtype = outputs[0].dtype();
  Buffer<float> wide;
  for (int64_t f = 0; f < std::ssize(batch.parts()); ++f) {
    const CheckedBatch::Part& feature = batch.parts()[f];
    const Strided out = feature.Columns(outputs);
    if (partials[0].tensors[f].tensor.dtype() == dtype) {
      CombineFeature(feature, f, partials, out);
      continue;
    }
    const int64_t bags = feature.bags.bags().size();
    wide.resize(bags * feature.dim);
    const Strided sums = Strided::Over(wide.data(), feature.dim * SizeOf(DType::kFloat32));
    CombineFeature(feature, f, partials, sums);
    (dtype == DType::kFloat16 ? Round<Float16> : Round<BFloat16>)(sums, out, bags, feature.dim);
  }
}

}  // namespace sparseops::sharding
