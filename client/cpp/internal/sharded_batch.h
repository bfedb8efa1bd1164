#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "client/cpp/internal/plan.h"
#include "client/cpp/internal/table_cache.h"
#include "common/sharding/split_batch.h"

namespace sparseops::client {

// The batch of one call, checked and split for the tables as the client last saw them. If those
// turn out to have changed, it can be split again. It belongs to the call's plan, and is for one
// thread at a time.
class ShardedBatch {
 public:
  using Use = api::CheckedBatch::Use;

  // Splits the batch for the cached tables. If there are none, or they refuse it, it is split for
  // tables without defaults or limits, and tables() is empty.
  static absl::StatusOr<std::shared_ptr<ShardedBatch>> Make(const PlanContext& context, Batch batch,
                                                            Use use);

  // Splits the keys of a read, a write or a delete. Each key is a bag of its own, so a part's
  // positions are those of its keys.
  static absl::StatusOr<std::shared_ptr<ShardedBatch>> OfKeys(const PlanContext& context, Rpc rpc,
                                                              const api::RowsRequest& request);

  // Checks the batch against these tables, and splits it for them. An error changes nothing.
  absl::Status SplitFor(const CachedTables& tables);

  // Checks the keys that the checks of a lookup leave to the server.
  absl::Status CheckKeys() const;

  const CachedTables& tables() const { return tables_; }
  std::span<const Feature> features() const { return features_; }
  api::CheckedBatch& checked() { return *checked_; }
  std::span<const sharding::BatchPart> parts() const { return parts_; }  // by shard

 private:
  ShardedBatch(std::span<const Feature> features, int shards)
      : features_(features.begin(), features.end()), shards_(shards) {}

  api::TableTraits TraitsOf(const CachedTables& tables, size_t feature) const;
  absl::Status Split(absl::StatusOr<api::CheckedBatch> checked, const CachedTables& tables);

  const std::vector<Feature> features_;
  const int shards_;
  CachedTables tables_;
  std::optional<api::CheckedBatch> checked_;
  std::vector<sharding::BatchPart> parts_;
};

}  // namespace sparseops::client
