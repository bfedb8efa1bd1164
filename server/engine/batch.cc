#include "server/engine/batch.h"

#include <algorithm>

namespace sparseops {
namespace {

absl::StatusOr<FlatBatch> Flatten(const Batch& batch, const Streams& streams) {
  FlatBatch::Args args = {std::ssize(batch.features),
                          batch.keys,
                          batch.lengths,
                          batch.offsets,
                          batch.weights,
                          batch.bags};
  ASSIGN_OR_RETURN(args.keys, streams.ToHost(args.keys));
  for (std::optional<Tensor>* tensor : {&args.lengths, &args.offsets, &args.weights, &args.bags}) {
    if (!*tensor) continue;
    ASSIGN_OR_RETURN(*tensor, streams.ToHost(**tensor));
  }
  return FlatBatch::Check(args);
}

}  // namespace

absl::Status InTable(std::string_view name, const absl::Status& status) {
  return status.ok() ? status : Within(Cat("table ", Quoted(name)), status);
}

absl::StatusOr<CheckedBatch> CheckedBatch::Check(const Batch& batch,
                                                 std::span<const TablePtr> tables,
                                                 const Streams& streams, Keys keys) {
  CheckedBatch checked;
  ASSIGN_OR_RETURN(checked.flat_, Flatten(batch, streams));
  const FlatBatch& flat = checked.flat_;
  const bool side_by_side =
      flat.bagged && !batch.bags &&
      std::ranges::count(batch.features, Pooling::kNone, &Feature::pooling) == 0;
  if (side_by_side) checked.output_shapes_.push_back({flat.BagsOf(0).size(), 0});

  checked.parts_.reserve(tables.size());
  for (int64_t f = 0; f < std::ssize(tables); ++f) {
    const Feature& feature = batch.features[f];
    Table& table = *tables[f];
    const Bags bags = flat.BagsOf(f);
    const BagSet::Args args = {.keys = flat.KeysOf(bags),
                               .bags = bags,
                               .pooling = flat.bagged ? feature.pooling : Pooling::kNone,
                               .weights = flat.WeightsOf(bags),
                               .padding_key = feature.padding_key};
    if (args.pooling == Pooling::kMax && flat.weights)
      return Invalid("max pooling takes no weights");
    if (feature.largest_key)
      RETURN_IF_ERROR(InTable(table, table.CheckLargestKey(*feature.largest_key)));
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
