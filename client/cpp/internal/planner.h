// Each call's logic: from its arguments to requests, and from replies to its result.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "client/cpp/internal/cluster.h"
#include "client/cpp/internal/plan.h"
#include "sparseops/program.h"

namespace sparseops::client {

// What a plan is made for. The cluster outlives it.
struct Setting {
  const Cluster& cluster;
  bool retry;
  bool detached;  // it outlives the call's arguments
};

// The methods are those of Client.
class Planner {
 public:
  explicit Planner(const Setting& setting) : setting_(setting) {}

  Plan<TableInfo> CreateTable(const std::string& name, const TableSpec& spec,
                              const CreateOptions& options) const;
  Plan<TableInfo> AlterTable(const std::string& name, const TableChanges& changes,
                             const ChangeOptions& options) const;
  Plan<Change> RenameTable(const std::string& name, const std::string& new_name,
                           const RenameOptions& options) const;
  Plan<Change> DropTable(const std::string& name, const ChangeOptions& options) const;
  Plan<TableInfo> GetTable(const std::string& name) const;
  Plan<std::vector<TableInfo>> ListTables() const;
  Plan<Outputs> Lookup(const Batch& batch, const LookupOptions& options) const;
  Plan<Change> Update(const Batch& batch, std::span<const Tensor> grads,
                      const UpdateOptions& options) const;
  Plan<Outputs> Read(const std::string& table, const Tensor& keys,
                     const ReadOptions& options) const;
  Plan<Change> Write(const std::string& table, const Tensor& keys, const Tensor& rows,
                     const WriteOptions& options) const;
  Plan<Change> Delete(const std::string& table, const Tensor& keys,
                      const ChangeOptions& options) const;
  Plan<Outputs> Run(const Program& program, std::vector<NamedTensor> inputs,
                    const RunOptions& options) const;
  Plan<Outputs> CallOp(const std::string& op, const std::vector<NamedTensor>& inputs,
                       const Attributes& attributes, const std::string& device) const;
  Plan<std::vector<OpInfo>> ListOps() const;

 private:
  bool is_sharded() const { return setting_.cluster.shards() > 1; }

  Setting setting_;
};

}  // namespace sparseops::client
