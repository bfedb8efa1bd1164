#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/api/requests.h"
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

// Says how an import's tables are put in place. service.proto describes it.
struct ImportCommit {
  enum class Role : uint8_t { kLead, kFollow, kRestore };
  struct Identity {
    uint64_t origin;
    int64_t version = 0;
    int64_t changes = 1;
  };
  Role role = Role::kLead;
  std::vector<Identity> tables;  // If it is empty, the origins follow from the request id.
};

struct ImportRequest {
  std::vector<TableHeader> headers;
  // Returns the next block, or nothing after the last.
  std::function<absl::StatusOr<std::optional<TableBlock>>()> next_block;
  // Replacing the preloaded tables also makes the new ones read-only.
  Catalog::Replace replace = Catalog::Replace::kNothing;
  std::string_view device;
  std::string_view request_id;
  bool estimated = false;  // See TableImport::Begin.
  // Is called when all that is left is to put the tables in place. It gets the version of the table
  // that each would replace, or 0.
  std::function<absl::StatusOr<ImportCommit>(std::span<const int64_t> versions)> await_commit =
      [](auto /*versions*/) { return ImportCommit(); };
  // Is called now and then after the last block, while the tables are written to the data
  // directory.
  std::function<void()> still_working = [] {};
};

struct AlterReply {
  TablePtr table;
  bool altered = false;  // It is true if this call gave the table other settings.
};

struct ImportReply {
  std::vector<TableImport::Result> tables;
  bool repeated = false;
};

// Runs calls, whichever protocol they came by. A change returns once it is durable, and an error's
// message starts with the name of the call.
//
// It is thread-safe. A call runs on its caller's thread, with the workers' help if it is large. The
// tables that it hands out must not outlive it.
class Engine {
 public:
  static absl::StatusOr<std::unique_ptr<Engine>> Open(const EngineOptions& options);
  // Once no more calls come, this leaves a snapshot and no log. After an error the log still has
  // every change.
  absl::Status Close();
  // Takes a snapshot now. There must be a data directory.
  absl::Status Snapshot() { return database_->Snapshot(); }

  absl::StatusOr<TablePtr> CreateTable(const CreateTableRequest& request);
  absl::StatusOr<AlterReply> AlterTable(const AlterTableRequest& request);
  absl::StatusOr<Reply> RenameTable(const RenameTableRequest& request);
  absl::StatusOr<Reply> DropTable(std::string_view name, std::string_view request_id);
  absl::StatusOr<TablePtr> FindTable(std::string_view name) const {
    return database_->catalog().Find(name);
  }
  std::vector<TablePtr> ListTables() const { return database_->catalog().List(); }

  absl::StatusOr<Reply> Lookup(const LookupRequest& request) const;
  absl::StatusOr<Reply> Update(const UpdateRequest& request);

  absl::StatusOr<Reply> Read(const RowsRequest& request) const;
  absl::StatusOr<Reply> Write(const RowsRequest& request);
  absl::StatusOr<Reply> Delete(const RowsRequest& request);

  absl::StatusOr<Reply> CallOp(const OpRequest& request) const;
  absl::StatusOr<Reply> RunProgram(const ProgramRequest& request);
  // Refuses a program with updates, so it never waits for a writer lock.
  absl::StatusOr<Reply> RunReadOnlyProgram(const ProgramRequest& request);

  // The errors of these two do not start with a name, because several calls use them.
  absl::StatusOr<Export> BeginExport(std::span<const std::string_view> names,
                                     TableCut::Content content) const;
  absl::StatusOr<ImportReply> Import(const ImportRequest& request);
  // Returns whether an import is waiting for its commit, which other shards may already have had.
  bool is_importing() const { return prepared_imports_ > 0; }

  Pacer NewPacer() const { return {reads_, workers_.threads()}; }

  MemoryBudget& memory() { return memory_; }
  const Placement& placement() const { return database_->placement(); }
  const Shard& shard() const { return placement().shard(); }
  const StorageStats& storage_stats() const { return database_->stats(); }

  // Returns an error once the GPU is lost.
  absl::Status Health() const { return placement().Health(); }

 private:
  using RowsCheck = absl::StatusOr<std::unique_ptr<Change>> (*)(Table&, const RowsRequest&);

  explicit Engine(const EngineOptions& options);

  // With `cpu_only`, all the stored tables go on the CPU.
  static absl::StatusOr<std::unique_ptr<Engine>> Open(const EngineOptions& options, bool cpu_only);
  absl::Status OpenStore(const EngineOptions& options, bool cpu_only);

  // Finds the table that a call names, and checks that it is the one that the call expects.
  absl::StatusOr<TablePtr> FindTable(std::string_view name, const Expectation& expected) const;
  // Calls `commit` to change the rows or the settings of `tables`, unless the request is a repeat.
  absl::StatusOr<Reply> ChangeOnce(std::string_view request_id, Fingerprint fingerprint,
                                   std::span<const TablePtr> tables,
                                   absl::FunctionRef<absl::Status(RequestLedger::Claim&)> commit);
  absl::StatusOr<Reply> ChangeRows(std::string_view call, RowsCheck check,
                                   const RowsRequest& request);
  absl::StatusOr<Reply> Run(const Program& program, const ProgramRequest& request);
  OutputBudget ReplyBudget() const;

  const int64_t max_message_bytes_;
  PooledWorkers workers_;
  MemoryBudget memory_;
  mutable std::atomic<int64_t> reads_ = 0;  // This counts lookups and programs, for the pacers.
  std::atomic<int> prepared_imports_ = 0;
  std::unique_ptr<Database> database_;
  std::optional<Sweeper> sweeper_;
};

}  // namespace sparseops
