#include "common/api/checked_batch.h"

#include "kernels/ops/scales.h"

namespace sparseops::api {
namespace {

// The kernels' poolings are those of tables, followed by one that only ops have.
using KernelPooling = sparseops::Pooling;
static_assert(static_cast<int>(KernelPooling::kNone) == static_cast<int>(Pooling::kNone));

// Refuses a call that has `key` on some other shard, if the table is too small for that key.
absl::Status CheckLargestKey(const TableTraits& table, std::optional<uint64_t> key) {
  if (!key || !table.rows || *key < static_cast<uint64_t>(*table.rows)) return absl::OkStatus();
  return InTable(table.name,
                 Invalid("key ", static_cast<int64_t>(*key), " is not in [0, ", *table.rows, ")"));
}

}  // namespace

absl::StatusOr<CheckedBatch> CheckedBatch::Check(const Batch& batch, Use use, TableOf table_of) {
  ASSIGN_OR_RETURN(FlatBatch flat,
                   FlatBatch::Check({std::ssize(batch.features), batch.keys, batch.lengths,
                                     batch.offsets, batch.weights, batch.bags}));
  CheckedBatch checked(batch.features, std::move(flat), use, batch.bags.has_value());
  RETURN_IF_ERROR(checked.AddParts(table_of));
  return checked;
}

absl::StatusOr<CheckedBatch> CheckedBatch::Recheck(TableOf table_of) const {
  CheckedBatch checked(features_, flat_, use_, is_share_);
  RETURN_IF_ERROR(checked.AddParts(table_of));
  return checked;
}

CheckedBatch::Rule CheckedBatch::RuleOf(size_t feature, const ParsedDefaults& defaults) const {
  const Feature& given = features_[feature];
  Rule rule = {flat_.bagged ? given.pooling.value_or(Pooling::kSum) : Pooling::kNone,
               given.padding_key};
  // The client that split the batch has already applied the table's pooling and padding key.
  if (is_share_) return rule;
  if (flat_.bagged && !given.pooling) rule.pooling = defaults.pooling.value_or(Pooling::kSum);
  // As in PyTorch, the table's padding key is left out of bags and gets no gradient, but a lookup
  // without pooling returns its row.
  const bool pads = use_ == Use::kUpdate || rule.pooling != Pooling::kNone;
  if (pads && !given.padding_key && !given.no_padding) rule.padding_key = defaults.padding_key;
  return rule;
}

absl::Status CheckedBatch::AddParts(TableOf table_of) {
  parts_.reserve(features_.size());
  for (int64_t f = 0; f < std::ssize(features_); ++f) {
    const TableTraits table = table_of(f);
    const Rule rule = RuleOf(f, table.defaults);
    if (rule.pooling == Pooling::kMax && use_ == Use::kUpdate) {
      return Invalid(
          "max pooling cannot be updated: its winners may have changed since the lookup");
    }
    if (rule.pooling == Pooling::kMax && weighted()) {
      return Invalid("max pooling takes no weights");
    }
    RETURN_IF_ERROR(CheckLargestKey(table, features_[f].largest_key));

    const Bags bags = flat_.BagsOf(f);
    const std::span<const int64_t> keys = flat_.KeysOf(bags);
    const IndexName keys_name = {"keys", bags.origin()};
    // Removing the padding moves the other keys, so a later check could not say where a bad one is.
    if (use_ == Use::kUpdate || rule.padding_key) {
      RETURN_IF_ERROR(InTable(table.name, CheckKeys(table, keys_name, keys, rule.padding_key)));
    }
    const BagSet::Args args = {.keys = keys,
                               .bags = bags,
                               .pooling = static_cast<KernelPooling>(rule.pooling),
                               .weights = flat_.WeightsOf(bags),
                               .padding_key = rule.padding_key};
    parts_.emplace_back(args, rule, keys_name, table);
  }
  LayOutOutputs();
  return absl::OkStatus();
}

void CheckedBatch::LayOutOutputs() {
  const bool output_per_feature = is_share_ || HasOutputPerFeature(features_);
  output_shapes_.clear();
  for (Part& part : parts_) {
    if (output_per_feature || output_shapes_.empty()) {
      output_shapes_.push_back({part.bags.bags().size(), 0});
    }
    int64_t& width = output_shapes_.back()[1];
    part.output = output_shapes_.size() - 1;
    part.column = width;
    width += part.dim;
  }
}

void CheckedBatch::SetDims(std::span<const int64_t> dims) {
  for (size_t f = 0; f < parts_.size(); ++f) parts_[f].dim = dims[f];
  LayOutOutputs();
}

absl::StatusOr<float> CheckedBatch::CheckUpdate(std::span<const Tensor> grads) const {
  ASSIGN_OR_RETURN(const float largest, CheckGradients(grads, output_shapes_));
  if (!weighted()) return largest;
  RETURN_IF_ERROR(CheckFinite("weights", *flat_.weights));
  for (const Part& part : parts_) RETURN_IF_ERROR(CheckScales(part.bags));
  return largest;
}

}  // namespace sparseops::api
