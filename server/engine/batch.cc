#include "server/engine/batch.h"

#include <algorithm>

namespace sparseops {

absl::Status CheckFeatureCount(size_t features) {
  if (features >= 1 && features <= kMaxFeatures) return absl::OkStatus();
  return Invalid("there are ", features, " features, but must be 1 to ", kMaxFeatures);
}

absl::Status InTable(std::string_view name, const absl::Status& status) {
  return status.ok() ? status : Within(Cat("table ", Quoted(name)), status);
}

absl::Status CheckedBatch::ReadTensors(const Batch& batch, const Streams& streams) {
  RETURN_IF_ERROR(CheckRank("keys", batch.keys, 1));
  ASSIGN_OR_RETURN(keys_, streams.ToHost(batch.keys));
  ASSIGN_OR_RETURN(keys_, AsInt64("keys", keys_));
  if (batch.weights) {
    RETURN_IF_ERROR(CheckDType("weights", *batch.weights, {DType::kFloat32}));
    RETURN_IF_ERROR(CheckShape("weights", *batch.weights, keys_.shape()));
    ASSIGN_OR_RETURN(weights_, streams.ToHost(*batch.weights));
  }

  const int64_t features = std::ssize(batch.features);
  if (batch.lengths && batch.offsets) return Invalid("give lengths or offsets, not both");
  if (!batch.lengths && !batch.offsets) {
    if (features > 1)
      return Invalid("with ", features, " features, lengths or offsets is required");
    offsets_ = Offsets::Uniform(1, keys_.size());
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Tensor cuts,
                   streams.ToHost(batch.lengths ? *batch.lengths : *batch.offsets));
  const ListSize list = {"keys", keys_.size()};
  ASSIGN_OR_RETURN(offsets_, batch.lengths ? Offsets::FromLengths("lengths", cuts, list)
                                           : Offsets::FromBoundaries("offsets", cuts, list));
  if (offsets_.bags().size() % features != 0) {
    return Invalid(batch.lengths ? "lengths" : "offsets", " describes ", offsets_.bags().size(),
                   " bags, which is not a multiple of the ", features, " features");
  }
  return absl::OkStatus();
}

absl::StatusOr<CheckedBatch> CheckedBatch::Check(const Batch& batch,
                                                 std::span<const TablePtr> tables,
                                                 const Streams& streams, Keys keys) {
  RETURN_IF_ERROR(CheckFeatureCount(tables.size()));
  CheckedBatch checked;
  RETURN_IF_ERROR(checked.ReadTensors(batch, streams));
  const bool bagged = batch.lengths || batch.offsets;
  const int64_t samples = checked.offsets_.bags().size() / std::ssize(tables);
  const bool side_by_side =
      bagged && std::ranges::count(batch.features, Pooling::kNone, &Feature::pooling) == 0;
  if (side_by_side) checked.output_shapes_.push_back({samples, 0});

  const auto all_keys = checked.keys_.span<const int64_t>();
  checked.parts_.reserve(tables.size());
  for (int64_t f = 0; f < std::ssize(tables); ++f) {
    const Feature& feature = batch.features[f];
    Table& table = *tables[f];
    const Bags bags = checked.offsets_.bags().Slice(f * samples, samples);
    const BagSet::Args args = {
        .keys = all_keys.subspan(bags.origin(), bags.total()),
        .bags = bags,
        .pooling = bagged ? feature.pooling : Pooling::kNone,
        .weights = checked.weights_ ? Skip(checked.weights_->data(), DType::kFloat32, bags.origin())
                                    : nullptr,
        .padding_key = feature.padding_key};
    if (args.pooling == Pooling::kMax && checked.weights_) {
      return Invalid("max pooling takes no weights");
    }
    const IndexName name = {"keys", bags.origin()};
    // Taking padding out moves the keys, so a bad one is reported first.
    if (keys == Keys::kCheckNow || feature.padding_key) {
      RETURN_IF_ERROR(InTable(table, table.CheckKeys(name, args.keys, feature.padding_key)));
    }
    BagSet set(args);
    if (!side_by_side) checked.output_shapes_.push_back({set.bags().size(), 0});
    int64_t& width = checked.output_shapes_.back()[1];
    checked.parts_.push_back(
        {&table, std::move(set), name, checked.output_shapes_.size() - 1, width});
    width += table.layout().dim;
  }
  return checked;
}

}  // namespace sparseops
