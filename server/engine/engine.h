#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/api/requests.h"
#include "kernels/base/thread_pool.h"
#include "kernels/core/shard.h"
#include "server/durability/commit.h"
#include "server/durability/pacer.h"
#include "server/durability/snapshotter.h"
#include "server/engine/eviction.h"
#include "server/engine/export.h"
#include "server/engine/import.h"
#include "server/engine/replay.h"
#include "server/storage/stats.h"
#include "server/tables/placement.h"

namespace sparseops {

class AlterChange;
class OutputBudget;
class Program;

struct EngineOptions {
  int threads = 1;
  int64_t memory_limit = INT64_MAX;
  int64_t max_message_bytes = 256 << 20;
  DeviceOptions device;
  std::optional<std::string> data_dir;    // without it, nothing is kept
  std::optional<int64_t> snapshot_after;  // bytes of log
  Shard shard;
  std::function<absl::StatusOr<std::shared_ptr<Directory>>(const std::string&)> lock_directory =
      Directory::Lock;
};

// How an import's tables go in place. service.proto describes it.
struct ImportCommit {
  enum class Role : uint8_t { kLead, kFollow, kRestore };
  struct Identity {
    uint64_t origin;
    int64_t version = 0;
    int64_t changes = 1;
  };
  Role role = Role::kLead;
  std::vector<Identity> tables;  // without any, the origins follow from the request id
};

struct ImportRequest {
  std::vector<TableHeader> headers;
  // Gives nothing when all has come.
  std::function<absl::StatusOr<std::optional<TableBlock>>()> next_block;
  Catalog::Replace replace = Catalog::Replace::kNothing;  // kLoaded makes the tables read-only
  std::string_view device;
  std::string_view request_id;
  bool estimated = false;  // see TableImport::Begin
  // Asked once nothing but putting the tables in place is left, with the versions that they would
  // replace, or 0.
  std::function<absl::StatusOr<ImportCommit>(std::span<const int64_t> versions)> await_commit =
      [](auto /*versions*/) { return ImportCommit(); };
  // Called now and then after the last block, while the tables are written to the data directory.
  std::function<void()> still_working = [] {};
};

struct AlterReply {
  TablePtr table;
  bool altered = false;  // this call gave it other settings
};

struct ImportReply {
  std::vector<TableImport::Result> tables;
  bool repeated = false;
};

// Runs calls, whichever protocol they came by. Thread-safe: a call runs on its caller's thread,
// with the workers' help if it is large. A change returns once it is safe. An error starts with the
// call's name. Tables that it hands out must not outlive it.
class Engine {
 public:
  static absl::StatusOr<std::unique_ptr<Engine>> Open(const EngineOptions& options);
  // Once no more calls come: leaves a snapshot and no log. After an error, the log has it all.
  absl::Status Close();
  // Takes one now. There is a data directory.
  absl::Status Snapshot() { return snapshotter_->Take(); }

  absl::StatusOr<TablePtr> CreateTable(const CreateTableRequest& request);
  absl::StatusOr<AlterReply> AlterTable(const AlterTableRequest& request);
  absl::StatusOr<Reply> RenameTable(const RenameTableRequest& request);
  absl::StatusOr<Reply> DropTable(std::string_view name, std::string_view request_id);
  absl::StatusOr<TablePtr> FindTable(std::string_view name) const { return catalog_.Find(name); }
  std::vector<TablePtr> ListTables() const { return catalog_.List(); }

  absl::StatusOr<Reply> Lookup(const LookupRequest& request) const;
  absl::StatusOr<Reply> Update(const UpdateRequest& request);

  absl::StatusOr<Reply> Read(const RowsRequest& request) const;
  absl::StatusOr<Reply> Write(const RowsRequest& request);
  absl::StatusOr<Reply> Delete(const RowsRequest& request);

  absl::StatusOr<Reply> CallOp(const OpRequest& request) const;
  absl::StatusOr<Reply> RunProgram(const ProgramRequest& request);
  // Refuses a program with updates, so it never waits for a writer lock.
  absl::StatusOr<Reply> RunReadOnlyProgram(const ProgramRequest& request);

  // Errors of these two lack the call's name, since they serve several.
  absl::StatusOr<Export> BeginExport(std::span<const std::string_view> names,
                                     TableCut::Content content) const;
  absl::StatusOr<ImportReply> Import(const ImportRequest& request);
  // Whether an import waits for its commit, which other shards may have had.
  bool is_importing() const { return prepared_imports_ > 0; }

  Pacer NewPacer() const { return {reads_, workers_.threads()}; }

  MemoryBudget& memory() { return memory_; }
  const Placement& placement() const { return *placement_; }
  const Shard& shard() const { return placement_->shard(); }
  const StorageStats& storage_stats() const { return storage_stats_; }

  // An error once the GPU is lost.
  absl::Status Health() const { return placement_->Health(); }

 private:
  using RowsCheck = absl::StatusOr<std::unique_ptr<Change>> (*)(Table&, const RowsRequest&);

  explicit Engine(const EngineOptions& options);

  static absl::StatusOr<std::unique_ptr<Engine>> Open(const EngineOptions& options, RecoverOn on);
  absl::Status OpenStore(const EngineOptions& options, RecoverOn on);
  // Runs `body`, which makes a change or finds that it has been made, and waits until that is safe.
  template <typename Body>
  auto Durably(std::span<const TablePtr> tables, Body body) -> decltype(body()) {
    if (snapshotter_) snapshotter_->WaitForRoom();
    auto result = body();
    if (result.ok()) RETURN_IF_ERROR(WaitForLog(tables));
    return result;
  }
  // Returns once all that `tables` have had is safe.
  absl::Status WaitForLog(std::span<const TablePtr> tables = {}) const;
  // Makes a change to the rows or the settings of `tables` with `make`, unless it is a repeat.
  absl::StatusOr<Reply> ChangeOnce(std::string_view request_id, Fingerprint fingerprint,
                                   std::span<const TablePtr> tables,
                                   absl::FunctionRef<absl::Status(RequestLedger::Claim&)> make);

  OutputBudget ReplyBudget() const;
  absl::StatusOr<Reply> Run(const Program& program, const ProgramRequest& request);
  // For a change that makes or drops tables. `if_absent` stands for the id of one that is not
  // there.
  RequestLedger::Targets TargetsByName(std::span<const std::string_view> names,
                                       int64_t if_absent) const;
  // Null if there is none.
  TablePtr Existing(std::string_view name) const { return catalog_.Find(name).value_or(nullptr); }
  // The caller of these two holds `catalog_changes_`.
  int64_t NewTableId() { return store_ ? store_->NewNumber() : ++last_table_id_; }
  absl::Status Install(RequestLedger::Claim& claim, std::span<const TablePtr> tables,
                       Catalog::Replace replace, Change::Actions actions);
  absl::Status Alter(RequestLedger::Claim& claim, const TablePtr& table,
                     const AlterTableRequest& request, AlterChange& alter);
  absl::StatusOr<ImportCommit> AwaitCommit(const ImportRequest& request);
  absl::Status CommitImport(RequestLedger::Claim& claim, std::vector<TablePtr>& unused,
                            const ImportRequest& request);
  // That of the table with the expected tag, or `name` if there is none.
  std::string CurrentName(std::string_view name, const Expectation& expected) const;
  absl::StatusOr<std::vector<TablePtr>> FindTables(const Batch& batch) const;
  absl::StatusOr<TablePtr> FindTable(std::string_view name, const Expectation& expected) const;
  absl::StatusOr<Reply> ChangeRows(std::string_view call, RowsCheck check,
                                   const RowsRequest& request);
  absl::Status Commit(RequestLedger::Claim& claim, Change& change,
                      std::span<const TablePtr> tables);

  const int64_t max_message_bytes_;
  StorageStats storage_stats_;
  PooledWorkers workers_;
  MemoryBudget memory_;
  std::optional<Placement> placement_;
  mutable std::atomic<int64_t> reads_ = 0;  // lookups and programs
  std::atomic<int> prepared_imports_ = 0;
  int64_t last_table_id_ = 0;  // without a store
  RequestLedger ledger_;
  Catalog catalog_;
  absl::Mutex catalog_changes_;  // so that they are logged in the order in which they are made
  std::unique_ptr<Store> store_;
  std::optional<Snapshotter> snapshotter_;
  std::optional<Sweeper> sweeper_;
};

}  // namespace sparseops
