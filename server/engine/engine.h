#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/api/table_service.h"
#include "kernels/base/thread_pool.h"
#include "kernels/core/shard.h"
#include "server/durability/database.h"
#include "server/engine/eviction.h"
#include "server/engine/export.h"
#include "server/engine/import.h"

namespace sparseops {

class OutputBudget;
class Program;

struct EngineOptions {
  int threads = 1;
  int64_t memory_limit = INT64_MAX;
  int64_t max_message_bytes = 256 << 20;
  DeviceOptions device;
  std::optional<std::string> data_dir;    // Without it, nothing is stored.
  std::optional<int64_t> snapshot_after;  // This is in bytes of log.
  Shard shard;
  // Tests replace this with a disk that fails.
  std::function<absl::StatusOr<std::shared_ptr<Directory>>(const std::string&)> lock_directory =
      Directory::Lock;
};

// The TableService of a server that holds its own tables. A change returns once it is durable.
//
// It is thread-safe. A call runs on its caller's thread, with the workers' help if it is large. The
// tables that it hands out must not outlive it.
class Engine final : public api::TableService {
 public:
  static absl::StatusOr<std::unique_ptr<Engine>> Open(const EngineOptions& options);
  // Once no more calls come, this leaves a snapshot and no log. After an error the log still has
  // every change.
  absl::Status Close();
  // Takes a snapshot now. There must be a data directory.
  absl::Status Snapshot() { return database_->Snapshot(); }

  absl::StatusOr<api::TableInfo> CreateTable(const api::CreateTableRequest& request) override;
  absl::StatusOr<api::TableInfo> AlterTable(const api::AlterTableRequest& request) override;
  absl::StatusOr<api::Reply> RenameTable(const api::RenameTableRequest& request) override;
  absl::StatusOr<api::Reply> DropTable(const api::DropTableRequest& request) override;
  absl::StatusOr<api::TableInfo> GetTable(std::string_view name) const override;
  absl::StatusOr<api::TableSummary> GetSummary(std::string_view name) const override;
  absl::StatusOr<api::ListTablesReply> ListTables(
      const api::ListTablesRequest& request) const override;
  absl::StatusOr<api::Reply> Lookup(const api::LookupRequest& request) const override;
  absl::StatusOr<api::Reply> Update(const api::UpdateRequest& request) override;
  absl::StatusOr<api::Reply> Read(const api::RowsRequest& request) const override;
  absl::StatusOr<api::Reply> Write(const api::RowsRequest& request) override;
  absl::StatusOr<api::Reply> Delete(const api::RowsRequest& request) override;
  absl::StatusOr<api::Reply> CallOp(const api::OpRequest& request) const override;
  absl::StatusOr<api::Reply> RunProgram(const api::ProgramRequest& request) override;
  absl::Status ExportTables(const api::ExportRequest& request) const override;
  absl::StatusOr<api::ImportReply> ImportTables(const api::ImportRequest& request) override;
  const Shard& shard() const override { return placement().shard(); }

  // Starts an export that the caller reads at its own pace.
  absl::StatusOr<Export> BeginExport(std::span<const std::string_view> names,
                                     TableCut::Content content) const;

  absl::StatusOr<TablePtr> FindTable(std::string_view name) const {
    return database_->catalog().Find(name);
  }
  std::vector<TablePtr> AllTables() const { return database_->catalog().List(); }

  MemoryBudget& memory() { return memory_; }
  const Placement& placement() const { return database_->placement(); }
  const StorageStats& storage_stats() const { return database_->stats(); }

  // Returns an error once the GPU is lost.
  absl::Status Health() const { return placement().Health(); }

 private:
  using RowsCheck = absl::StatusOr<std::unique_ptr<Change>> (*)(Table&, const api::RowsRequest&);

  explicit Engine(const EngineOptions& options);

  absl::Status OpenStore(const EngineOptions& options);

  // Finds the table that a call names, and checks that it is the one that the call expects.
  absl::StatusOr<TablePtr> FindTable(std::string_view name, const api::Expectation& expected) const;
  // Calls `commit` to change the rows or the settings of `tables`, unless the request is a repeat.
  absl::StatusOr<api::Reply> ChangeOnce(
      std::string_view request_id, Fingerprint fingerprint, std::span<const TablePtr> tables,
      absl::FunctionRef<absl::Status(RequestLedger::Claim&)> commit);
  absl::StatusOr<api::Reply> ChangeRows(std::string_view call, RowsCheck check,
                                        const api::RowsRequest& request);
  absl::StatusOr<api::Reply> Run(const Program& program, const api::ProgramRequest& request);
  OutputBudget ReplyBudget() const;
  Pacer NewPacer() const { return {reads_, workers_.threads()}; }
  static api::TableInfo InfoOf(const Table& table);

  const int64_t max_message_bytes_;
  PooledWorkers workers_;
  MemoryBudget memory_;
  mutable std::atomic<int64_t> reads_ = 0;  // This counts lookups and programs, for the pacers.
  std::atomic<int> prepared_imports_ = 0;   // These imports are waiting for their commits.
  std::unique_ptr<Database> database_;
  std::optional<Sweeper> sweeper_;
};

}  // namespace sparseops
