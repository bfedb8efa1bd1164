// Makes the plan for each of the client's calls. For a single server that is one request, and for
// shards it is the plan from sharded.h. A change that has no request id yet gets a new one here.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cpp/internal/plan.h"
#include "common/api/calls.h"
#include "sparseops/types.h"

namespace sparseops::client {

// The contents of a Program. They never change, so any number of threads may read them.
struct BuiltProgram {
  std::string encoded_steps;  // the part of the request that is the same in every run
  std::vector<std::string> inputs;
  std::vector<NamedTensor> constants;
  size_t output_count = 0;
  bool uses_tables = false;
  bool has_updates = false;
};

Plan<TableInfo> PlanCreateTable(const PlanContext& context, api::CreateTableRequest request);
Plan<TableInfo> PlanAlterTable(const PlanContext& context, api::AlterTableRequest request);
Plan<Change> PlanRenameTable(const PlanContext& context, api::RenameTableRequest request);
Plan<Change> PlanDropTable(const PlanContext& context, api::DropTableRequest request);
Plan<TableInfo> PlanGetTable(const PlanContext& context, const std::string& name);
Plan<std::vector<TableInfo>> PlanListTables(const PlanContext& context);

Plan<Outputs> PlanLookup(const PlanContext& context, const api::LookupRequest& request,
                         const std::optional<Tensor>& out);
Plan<Change> PlanUpdate(const PlanContext& context, api::UpdateRequest request);
Plan<Outputs> PlanRead(const PlanContext& context, const api::RowsRequest& request);
// `rpc` is kWrite or kDelete.
Plan<Change> PlanChangeRows(const PlanContext& context, Rpc rpc, api::RowsRequest request);

// `request` has the inputs and the options, and `program` has the steps.
Plan<Outputs> PlanRun(const PlanContext& context, const BuiltProgram& program,
                      api::ProgramRequest request);
Plan<Outputs> PlanCallOp(const PlanContext& context, const api::OpRequest& request);
Plan<std::vector<OpInfo>> PlanListOps(const PlanContext& context);

}  // namespace sparseops::client
