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

absl::StatusOr<CheckedBatch> CheckedBatch::Check(const Batch& batch,
                                                 std::span<const TablePtr> tables,
                                                 const Streams& streams,
                                                 const ReadAccess* lookup_access) {
  const bool updates = lookup_access == nullptr;
  CheckedBatch checked;
  ASSIGN_OR_RETURN(checked.flat_, Flatten(batch, streams));
  const FlatBatch& flat = checked.flat_;
  // Features with the same bags share one output, side by side. Otherwise each has its own.
  const bool side_by_side =
      flat.bagged && !batch.bags &&
      std::ranges::count(batch.features, Pooling::kNone, &Feature::pooling) == 0;
  if (side_by_side) checked.output_shapes_.push_back({flat.BagsOf(0).size(), 0});

  checked.parts_.reserve(tables.size());
  for (int64_t f = 0; f < std::ssize(tables); ++f) {
    const Feature& feature = batch.features[f];
    Table& table = *tables[f];
    const Bags bags = flat.BagsOf(f);
    LookupDefaults defaults = updates ? table.spec()->defaults : table.defaults(*lookup_access);
    // For a shard's part of a batch, the client has already applied the default pooling and padding
    // key.
    if (batch.bags) defaults = {.missing = defaults.missing};
    const auto [pooling, padding_key] = defaults.Complete(
        {feature.pooling, feature.padding_key, feature.no_padding}, flat.bagged, updates);
    if (updates && pooling == Pooling::kMax) {
      return Invalid(
          "max pooling cannot be updated: its winners may have changed since the lookup");
    }
    const BagSet::Args args = {.keys = flat.KeysOf(bags),
                               .bags = bags,
                               .pooling = pooling,
                               .weights = flat.WeightsOf(bags),
                               .padding_key = padding_key};
    if (args.pooling == Pooling::kMax && flat.weights) {
      return Invalid("max pooling takes no weights");
    }
    if (feature.largest_key) {
      RETURN_IF_ERROR(InTable(table, table.CheckLargestKey(*feature.largest_key)));
    }
    const IndexName name = {"keys", bags.origin()};
    // A lookup normally checks its keys as it finds their rows. But removing the padding moves the
    // keys, so they are checked here, where an error can still give the right position.
    if (updates || padding_key) {
      RETURN_IF_ERROR(InTable(table, table.CheckKeys(name, args.keys, padding_key)));
    }
    BagSet set(args);
    if (!side_by_side) checked.output_shapes_.push_back({set.bags().size(), 0});
    int64_t& width = checked.output_shapes_.back()[1];
    checked.parts_.push_back({&table, std::move(set), name,
                              defaults.missing.value_or(Missing::kInitial),
                              checked.output_shapes_.size() - 1, width});
    width += table.layout().dim;
  }
  return checked;
}

}  // namespace sparseops
