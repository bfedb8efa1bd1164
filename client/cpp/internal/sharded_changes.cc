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

// An update, and its batch. The plan keeps it alive.
struct UpdateCall {
  absl::Status Check(const CachedTables& tables) const {
    RETURN_IF_ERROR(batch->SplitFor(tables));
    ASSIGN_OR_RETURN(const float largest, batch->checked().CheckUpdate(request.grads));
    RETURN_IF_ERROR(sharding::CheckOverflow(batch->checked(), batch->parts(), request, largest,
                                            SpecsOf(tables)));
    return sharding::CheckDistinctKeys(batch->checked(), SpecsOf(tables));
  }

  Encoded MakeRequest(const ScatterTarget& to) const {
    const sharding::BatchPart& part = batch->parts()[to.shard];
    ASSIGN_OR_RETURN(Tensors grads,
                     sharding::SplitGradients(batch->checked(), part, request.grads));
    api::UpdateRequest own = {
        .lr = request.lr, .in_order = request.in_order, .request_id = request.request_id};
    std::vector<Feature> features;
    std::vector<bool> kept;
    for (Feature& feature : sharding::FeaturesForShards(batch->checked())) {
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
    return EncodeRequest(context, own);
  }

  PlanContext context;
  api::UpdateRequest request;  // without its batch
  std::shared_ptr<ShardedBatch> batch;
};

// A write or a delete, and its keys. The plan keeps it alive.
struct RowsCall {
  absl::Status Check(const CachedTables& tables) const {
    RETURN_IF_ERROR(batch->SplitFor(tables));
    if (!request.rows) return absl::OkStatus();
    ASSIGN_OR_RETURN(const ParsedSpec spec, ParseSpec(tables[0]->spec));
    absl::Status status = api::CheckWriteShape(RecordLayout(spec), request).status();
    if (status.ok()) status = api::CheckWriteValues(spec, request).status();
    RETURN_IF_ERROR(api::InTable(request.table, status));
    return sharding::CheckDistinctKeys(batch->checked(), SpecsOf(tables));
  }

  Encoded MakeRequest(const ScatterTarget& to) const {
    const sharding::BatchPart& part = batch->parts()[to.shard];
    api::RowsRequest own = request;
    own.keys = part.keys;
    own.expected = to.ExpectationFor(0);
    if (request.rows) {
      ASSIGN_OR_RETURN(own.rows, TakeEntries(*request.rows, part.positions));
    }
    return EncodeRequest(context, rpc, own);
  }

  PlanContext context;
  Rpc rpc;
  api::RowsRequest request;  // only the shape of its keys may be read, since they may be a view
  std::shared_ptr<ShardedBatch> batch;
};

template <typename Call>
Plan<Change> Apply(Rpc rpc, Call owned) {
  const auto call = std::make_shared<const Call>(std::move(owned));
  const std::span<const Feature> features = call->batch->features();
  return Scatter(
             call->context,
             {.rpc = rpc,
              .features = {features.begin(), features.end()},
              .check = [call](const CachedTables& tables) { return call->Check(tables); },
              .make_request = [call](const ScatterTarget& to) { return call->MakeRequest(to); }})
      .template AndThen<Change>([call](const Replies& replies) {
        return MergeChange(replies, call->request.request_id);
      });
}

}  // namespace

Plan<Change> Update(const PlanContext& context, const api::UpdateRequest& request) {
  UpdateCall call = {context, request};
  ASSIGN_OR_RETURN(call.batch, Within("update", ShardedBatch::Make(
                                                    context, std::exchange(call.request.batch, {}),
                                                    ShardedBatch::Use::kUpdate)));
  for (Tensor& grad : call.request.grads) {
    ASSIGN_OR_RETURN(grad, Within("update: grad", Retain(context, grad)));
  }
  return Apply(Rpc::kUpdate, std::move(call));
}

Plan<Change> ChangeRows(const PlanContext& context, Rpc rpc, const api::RowsRequest& request) {
  RowsCall call = {context, rpc, request};
  ASSIGN_OR_RETURN(call.batch, ShardedBatch::OfKeys(context, rpc, request));
  if (request.rows) {
    ASSIGN_OR_RETURN(call.request.rows, Within("write: rows", Retain(context, *request.rows)));
  }
  return Apply(rpc, std::move(call));
}

}  // namespace sparseops::client::sharded
