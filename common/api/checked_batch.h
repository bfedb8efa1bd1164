#pragma once

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/api/checks.h"
#include "kernels/core/flat_batch.h"
#include "kernels/ops/pool.h"

namespace sparseops::api {

// A batch that has been checked against its tables, with their defaults applied and its outputs
// laid out. A server pools or updates from it, and a client of shards splits it.
//
// It borrows the batch's features, and its keys and weights if those are views. Its const methods
// are thread-safe.
class CheckedBatch {
 public:
  enum class Use : uint8_t { kLookup, kUpdate };

  // Returns the traits of a feature's table.
  using TableOf = absl::FunctionRef<TableTraits(size_t feature)>;

  // How a feature is pooled, once its table's defaults have filled in what it leaves out.
  struct Rule {
    Pooling pooling;
    std::optional<int64_t> padding_key;

    bool operator==(const Rule&) const = default;
  };

  // One feature of the batch.
  struct Part {
    // Parts are built in place, because moving them is a noticeable share of a small lookup.
    Part(const BagSet::Args& args, const Rule& rule, IndexName keys_name, const TableTraits& table)
        : bags(args),
          rule(rule),
          keys_name(keys_name),
          missing(table.defaults.missing.value_or(Missing::kInitial)),
          dim(table.dim) {}

    // Returns the feature's columns in a lookup's outputs, or in their gradients.
    Strided Columns(const Tensors& outputs) const {
      return RowsOf(outputs[output]).Shifted(column * SizeOf(outputs[output].dtype()));
    }

    BagSet bags;  // without the padding key
    Rule rule;
    IndexName keys_name;
    Missing missing;  // the table's default
    int64_t dim;
    size_t output = 0;   // the output that holds the feature
    int64_t column = 0;  // the feature's first column in that output
  };

  // The batch's tensors must be on the host. For a lookup this may leave the keys unchecked,
  // because a server checks them as it finds their rows.
  static absl::StatusOr<CheckedBatch> Check(const Batch& batch, Use use, TableOf table_of);

  // Checks the same batch against other tables.
  absl::StatusOr<CheckedBatch> Recheck(TableOf table_of) const;

  // Checks an update's weights and its gradients, which must be on the host. Returns a bound on the
  // magnitudes in the gradients.
  absl::StatusOr<float> CheckUpdate(std::span<const Tensor> grads) const;

  // Whether the feature would be pooled in the same way if its table had these defaults.
  bool Matches(size_t feature, const ParsedDefaults& defaults) const {
    return RuleOf(feature, defaults) == parts_[feature].rule;
  }

  // Lays the outputs out again, for a client that learns the features' dims from the replies.
  void SetDims(std::span<const int64_t> dims);

  Use use() const { return use_; }
  std::span<const Feature> features() const { return features_; }
  std::span<const Part> parts() const { return parts_; }
  std::span<const Shape> output_shapes() const { return output_shapes_; }
  int64_t key_count() const { return flat_.keys.size(); }  // with the padding
  bool weighted() const { return flat_.weights.has_value(); }

 private:
  CheckedBatch(std::span<const Feature> features, FlatBatch flat, Use use, bool is_share)
      : features_(features), flat_(std::move(flat)), use_(use), is_share_(is_share) {}

  Rule RuleOf(size_t feature, const ParsedDefaults& defaults) const;
  absl::Status AddParts(TableOf table_of);
  void LayOutOutputs();

  std::span<const Feature> features_;
  FlatBatch flat_;
  Use use_;
  bool is_share_;  // it is one shard's part of a larger batch
  std::vector<Part> parts_;
  std::vector<Shape> output_shapes_;
};

}  // namespace sparseops::api
