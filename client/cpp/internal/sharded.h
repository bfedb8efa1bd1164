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
Plan<TableInfo> Apply(const PlanContext& context, const api::CreateTableRequest& request);
Plan<TableInfo> Apply(const PlanContext& context, const api::AlterTableRequest& request);
Plan<Change> Apply(const PlanContext& context, const api::RenameTableRequest& request);
Plan<Change> Apply(const PlanContext& context, const api::DropTableRequest& request);
Plan<TableInfo> GetTable(const Cluster& cluster, const std::string& name);

// These are in sharded_reads.cc.
Plan<Outputs> Lookup(const PlanContext& context, const api::LookupRequest& request,
                     const std::optional<Tensor>& out);
Plan<Outputs> Read(const PlanContext& context, const api::RowsRequest& request);

// These are in sharded_changes.cc. A request with rows is a write, and one without is a delete.
Plan<Change> Apply(const PlanContext& context, const api::UpdateRequest& request);
Plan<Change> Apply(const PlanContext& context, const api::RowsRequest& request);

}  // namespace sparseops::client::sharded
