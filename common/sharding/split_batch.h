// A batch cut into the parts that its shards pool, and their results put together again.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "client/cpp/internal/known_tables.h"
#include "kernels/core/flat_batch.h"
#include "kernels/ops/pool.h"
#include "sparseops/types.h"

namespace sparseops::client {

// A shard gets the bags that have keys of its own, with only those keys, and without padding. It
// sums them (or takes their maximum), and the client divides.
class SplitBatch {
 public:
  using Rule = sparseops::LookupDefaults::Rule;

  struct Part {
    int shard = 0;
    Tensor keys;
    std::optional<Tensor> lengths;  // unless every bag has one key
    std::optional<Tensor> weights;
    Buffer<int64_t> bags;    // where each of its bags stands in its feature
    Buffer<int64_t> counts;  // of those, by feature
    Offsets bags_of_features;

    std::span<const int64_t> BagsOf(int64_t feature) const {
      const Bags features = bags_of_features.bags();
      return std::span(bags).subspan(features.start(feature), features.length(feature));
    }
    // The tensors and counts of some features.
    Part Only(const std::vector<bool>& kept) const;
  };

  // For an update, each key's weight is divided by its whole bag's divisor.
  enum class Use : uint8_t { kLookup, kUpdate };

  // Borrows the batch's keys and weights. It follows the defaults of `tables`, or if that is empty
  // takes them to have none.
  static absl::StatusOr<SplitBatch> Make(const Batch& batch, const Known& tables, int shards,
                                         Use use);
  // Whether it would be the same if the feature's table had these defaults.
  bool Suits(size_t feature, const sparseops::LookupDefaults& defaults) const {
    return RuleOf(feature, defaults) == rules_[feature];
  }
  // The same batch for other tables.
  absl::StatusOr<SplitBatch> For(const Known& tables) const;

  std::span<const Feature> features() const { return features_; }
  // For each of those, the pooling and the padding key that it ends up with.
  std::span<const Rule> rules() const { return rules_; }
  const FlatBatch& whole() const { return whole_; }
  // One for each shard.
  std::span<const Part> parts() const { return parts_; }
  // Whether each bag's result is one shard's as it stands, so that the shard can round it.
  bool needs_no_arithmetic() const;
  // Refuses a key that is not in its table.
  absl::Status CheckKeys(const Known& tables) const;

  // Refuses an update that overflows by itself, which only the shard of that key would notice.
  // `grads` have passed CheckGradients, which gave `largest`.
  absl::Status CheckSteps(const Known& tables, const Tensors& grads, float largest,
                          std::optional<double> lr, bool in_order) const;

  // Of the whole lookup's outputs, given each feature's dim.
  std::vector<Shape> OutputShapes(std::span<const int64_t> dims) const;

  struct Pooled {
    const Part* part;
    Tensors outputs;  // one for each feature, with a row for each of the part's bags
  };
  // `outputs` have those shapes. `pooled` is in float32, unless no arithmetic is needed.
  void Combine(std::span<const Pooled> pooled, const Tensors& outputs) const;

  // The part's rows of `grads`, which have those shapes: a tensor for each feature.
  absl::StatusOr<Tensors> GradientsOf(const Part& part, const Tensors& grads,
                                      std::span<const int64_t> dims) const;

 private:
  SplitBatch(std::span<const Feature> features, FlatBatch whole, Use use)
      : features_(features.begin(), features.end()),
        whole_(std::move(whole)),
        use_(use),
        side_by_side_(whole_.bagged && !HasOutputPerFeature(features)) {}

  Rule RuleOf(size_t feature, const sparseops::LookupDefaults& defaults) const;
  absl::Status Split(const Known& tables, int shards);
  absl::Status Deal(int shards);
  // The feature's part of the outputs or gradients. `column` is the sum of the dims before it.
  Strided Columns(const Tensors& outputs, int64_t feature, int64_t column) const;
  void Reduce(std::span<const Pooled> pooled, int64_t feature, Strided out) const;

  std::vector<Feature> features_;
  FlatBatch whole_;
  Use use_;
  bool side_by_side_;  // there is one output
  std::vector<Rule> rules_;
  std::vector<BagSet> sets_;  // by feature
  std::vector<Part> parts_;
};

}  // namespace sparseops::client
