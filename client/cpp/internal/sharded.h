// The plans of the calls on tables that are split over two or more shards. The request of a change
// already has its request id.
#pragma once

#include <optional>
#include <string>

#include "client/cpp/internal/plan.h"
#include "common/api/calls.h"
#include "sparseops/types.h"

namespace sparseops::client::sharded {

// These are in sharded_tables.cc.
Plan<TableInfo> CreateTable(const Cluster& cluster, const api::CreateTableRequest& request);
Plan<TableInfo> AlterTable(const PlanContext& context, const api::AlterTableRequest& request);
Plan<Change> RenameTable(const Cluster& cluster, const api::RenameTableRequest& request);
Plan<Change> DropTable(const Cluster& cluster, const api::DropTableRequest& request);
Plan<TableInfo> GetTable(const Cluster& cluster, const std::string& name);

// These are in sharded_reads.cc.
Plan<Outputs> Lookup(const PlanContext& context, const api::LookupRequest& request,
                     const std::optional<Tensor>& out);
Plan<Outputs> Read(const PlanContext& context, const api::RowsRequest& request);

// These are in sharded_changes.cc. `rpc` is kWrite or kDelete.
Plan<Change> Update(const PlanContext& context, const api::UpdateRequest& request);
Plan<Change> ChangeRows(const PlanContext& context, Rpc rpc, const api::RowsRequest& request);

}  // namespace sparseops::client::sharded
