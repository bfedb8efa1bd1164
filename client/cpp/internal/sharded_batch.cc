#include "client/cpp/internal/sharded_batch.h"

#include "client/cpp/internal/cluster.h"
#include "client/cpp/internal/encoding.h"

namespace sparseops::client {

absl::StatusOr<std::shared_ptr<ShardedBatch>> ShardedBatch::Make(const PlanContext& context,
                                                                 Batch batch, Use use) {
  const std::shared_ptr<ShardedBatch> self(
      new ShardedBatch(batch.features, context.cluster.shards()));
  batch.features = self->features_;
  ASSIGN_OR_RETURN(batch.keys, Retain(context, batch.keys));
  if (batch.weights) {
    ASSIGN_OR_RETURN(batch.weights, Retain(context, *batch.weights));
  }
  const auto split_for = [&](const CachedTables& tables) {
    const auto table_of = [&](size_t feature) { return self->TraitsOf(tables, feature); };
    return self->Split(api::CheckedBatch::Check(batch, use, table_of), tables);
  };
  // The cache may be out of date, so a refusal that depends on it must wait for a survey.
  const CachedTables cached = context.cluster.tables().Get(batch.features, Disagreement::kSettings);
  if (cached.empty() || !split_for(cached).ok()) RETURN_IF_ERROR(split_for({}));
  return self;
}

absl::StatusOr<std::shared_ptr<ShardedBatch>> ShardedBatch::OfKeys(
    const PlanContext& context, Rpc rpc, const api::RowsRequest& request) {
  const Feature features[] = {{.table = request.table, .no_padding = true}};
  const auto batch =
      Make(context, {features, request.keys}, IsChange(rpc) ? Use::kUpdate : Use::kLookup);
  return batch.ok() ? batch : Within(InfoOf(rpc).name, api::InTable(request.table, batch.status()));
}

absl::Status ShardedBatch::SplitFor(const CachedTables& tables) {
  if (tables == tables_) return absl::OkStatus();
  const auto table_of = [&](size_t feature) { return TraitsOf(tables, feature); };
  return Split(checked_->Recheck(table_of), tables);
}

absl::Status ShardedBatch::CheckKeys() const {
  for (size_t f = 0; const api::CheckedBatch::Part& part : checked_->parts()) {
    const api::TableTraits table = TraitsOf(tables_, f++);
    RETURN_IF_ERROR(
        api::InTable(table.name, api::CheckKeys(table, part.keys_name, part.bags.keys())));
  }
  return absl::OkStatus();
}

api::TableTraits ShardedBatch::TraitsOf(const CachedTables& tables, size_t feature) const {
  if (tables.empty()) return {};
  const CachedTable& table = *tables[feature];
  return {features_[feature].table, table.spec.dim, table.spec.rows, Shard(), table.defaults};
}

absl::Status ShardedBatch::Split(absl::StatusOr<api::CheckedBatch> checked,
                                 const CachedTables& tables) {
  RETURN_IF_ERROR(checked.status());
  ASSIGN_OR_RETURN(parts_, sharding::Split(*checked, shards_));
  checked_.emplace(*std::move(checked));
  tables_ = tables;
  return absl::OkStatus();
}

}  // namespace sparseops::client
