#pragma once

#include <string_view>

#include "common/api/calls.h"
#include "common/api/transfer.h"
#include "kernels/core/shard.h"

namespace sparseops::api {

// Everything that a server's protocols can ask of its tables. The engine implements it with the
// tables that the server holds. service.proto says what each call means.
//
// An implementation is thread-safe. A call runs on its caller's thread and may block, and it does
// not use its request after it has returned.
class TableService {
 public:
  virtual absl::StatusOr<TableInfo> CreateTable(const CreateTableRequest& request) = 0;
  virtual absl::StatusOr<TableInfo> AlterTable(const AlterTableRequest& request) = 0;
  virtual absl::StatusOr<Reply> RenameTable(const RenameTableRequest& request) = 0;
  virtual absl::StatusOr<Reply> DropTable(const DropTableRequest& request) = 0;

  virtual absl::StatusOr<TableInfo> GetTable(std::string_view name) const = 0;
  virtual absl::StatusOr<TableSummary> GetSummary(std::string_view name) const = 0;
  virtual absl::StatusOr<ListTablesReply> ListTables(const ListTablesRequest& request) const = 0;

  virtual absl::StatusOr<Reply> Lookup(const LookupRequest& request) const = 0;
  virtual absl::StatusOr<Reply> Update(const UpdateRequest& request) = 0;

  virtual absl::StatusOr<Reply> Read(const RowsRequest& request) const = 0;
  virtual absl::StatusOr<Reply> Write(const RowsRequest& request) = 0;
  virtual absl::StatusOr<Reply> Delete(const RowsRequest& request) = 0;

  virtual absl::StatusOr<Reply> CallOp(const OpRequest& request) const = 0;
  // A program without updates never waits for a change.
  virtual absl::StatusOr<Reply> RunProgram(const ProgramRequest& request) = 0;

  virtual absl::Status ExportTables(const ExportRequest& request) const = 0;
  virtual absl::StatusOr<ImportReply> ImportTables(const ImportRequest& request) = 0;

  // The share of the keys that it answers for.
  virtual const Shard& shard() const = 0;

 protected:
  ~TableService() = default;
};

}  // namespace sparseops::api
