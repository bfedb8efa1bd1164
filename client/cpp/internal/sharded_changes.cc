// Updates, writes and deletes over shards. The client first checks the whole change as one server
// would, because a shard could refuse only its own part. Every shard then gets a request, even one
// that has none of the keys, so that the shards' counts of steps and changes stay equal.
#include "client/cpp/internal/fan_out.h"
#include "client/cpp/internal/scatter.h"
#include "client/cpp/internal/sharded.h"
#include "client/cpp/internal/sharded_batch.h"
#include "common/checkpoint/shares.h"
#include "common/sharding/whole_table.h"

namespace sparseops::client::sharded {
namespace {

auto SpecsOf(const CachedTables& tables) {
  return [&tables](size_t feature) -> const TableSpec& { return tables[feature]->spec; };
}

// Returns one shard's part of an update, without the features whose tables have been replaced.
Encoded EncodeUpdate(const PlanContext& context, const api::UpdateRequest& request,
                     ShardedBatch& batch, const ScatterTarget& to) {
  const sharding::BatchPart& part = batch.parts()[to.shard];
  ASSIGN_OR_RETURN(Tensors grads, sharding::SplitGradients(batch.checked(), part, request.grads));
  api::UpdateRequest own = {
      .lr = request.lr, .in_order = request.in_order, .request_id = request.request_id};
  std::vector<Feature> features;
  std::vector<bool> kept;
  for (Feature& feature : sharding::FeaturesForShards(batch.checked())) {
    const size_t f = kept.size();
    kept.push_back(!to.WasReplaced(f));
    if (!kept[f]) continue;
    feature.expected = to.ExpectationFor(f);
    features.push_back(std::move(feature));
    own.grads.push_back(std::move(grads[f]));
  }
  own.batch = features.size() == kept.size()
                  ? part.ToBatch(features)
                  : sharding::SelectFeatures(part, kept).ToBatch(features);
  return EncodeRequest<v1::UpdateRequest>(context, own);
}

}  // namespace

Plan<Change> Apply(const PlanContext& context, const api::UpdateRequest& request) {
  const auto update = std::make_shared<api::UpdateRequest>(request);  // it gives up its batch
  ASSIGN_OR_RETURN(const auto batch,
                   Within("update", ShardedBatch::Make(context, std::exchange(update->batch, {}),
                                                       ShardedBatch::Use::kUpdate)));
  for (Tensor& grad : update->grads) {
    ASSIGN_OR_RETURN(grad, Within("update: grad", Retain(context, grad)));
  }
  const auto check = [update, batch](const CachedTables& tables) -> absl::Status {
    RETURN_IF_ERROR(batch->SplitFor(tables));
    ASSIGN_OR_RETURN(const float largest, batch->checked().CheckUpdate(update->grads));
    RETURN_IF_ERROR(sharding::CheckOverflow(batch->checked(), batch->parts(), *update, largest,
                                            SpecsOf(tables)));
    return sharding::CheckDistinctKeys(batch->checked(), SpecsOf(tables));
  };
  const auto make_request = [context, update, batch](const ScatterTarget& to) {
    return EncodeUpdate(context, *update, *batch, to);
  };
  const std::span<const Feature> features = batch->features();
  return Scatter(context, {Rpc::kUpdate, {features.begin(), features.end()}, check, make_request})
      .AndThen<Change>(MergeChange);
}

Plan<Change> Apply(const PlanContext& context, const api::RowsRequest& request) {
  const Rpc rpc = request.rows ? Rpc::kWrite : Rpc::kDelete;
  ASSIGN_OR_RETURN(const auto batch, ShardedBatch::OfKeys(context, rpc, request));
  // Only the shape of this copy's keys may be read, since they may be a view.
  const auto change = std::make_shared<api::RowsRequest>(request);
  if (request.rows) {
    ASSIGN_OR_RETURN(change->rows, Within("write: rows", Retain(context, *request.rows)));
  }
  const auto check = [change, batch](const CachedTables& tables) -> absl::Status {
    RETURN_IF_ERROR(batch->SplitFor(tables));
    if (!change->rows) return absl::OkStatus();
    ASSIGN_OR_RETURN(const ParsedSpec spec, ParseSpec(tables[0]->spec));
    absl::Status status = api::CheckWriteShape(RecordLayout(spec), *change).status();
    if (status.ok()) status = api::CheckWriteValues(spec, *change).status();
    RETURN_IF_ERROR(api::InTable(change->table, status));
    return sharding::CheckDistinctKeys(batch->checked(), SpecsOf(tables));
  };
  const auto make_request = [context, change, batch](const ScatterTarget& to) -> Encoded {
    const sharding::BatchPart& part = batch->parts()[to.shard];
    api::RowsRequest own = *change;
    own.keys = part.keys;
    own.expected = to.ExpectationFor(0);
    if (!change->rows) return EncodeRequest<v1::DeleteRequest>(context, own);
    ASSIGN_OR_RETURN(own.rows, TakeEntries(*change->rows, part.positions));
    return EncodeRequest<v1::WriteRequest>(context, own);
  };
  return Scatter(context, {rpc, {{request.table}}, check, make_request})
      .AndThen<Change>(MergeChange);
}

}  // namespace sparseops::client::sharded
