// The requests and replies of exports and imports, which move tables block by block. table.proto
// describes the columns, and service.proto the two calls.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/api/table_spec.h"
#include "kernels/core/tensor.h"

namespace sparseops::api {

inline constexpr std::string_view kKeysColumn = "keys";
inline constexpr std::string_view kRowsColumn = "rows";
inline constexpr std::string_view kChangedColumn = "changed";
inline constexpr std::string_view kCandidatesColumn = "candidates";

// Describes one table of a transfer. ByteSize has accepted the shapes of its columns.
struct TableHeader {
  std::string name;
  ParsedSpec spec;
  std::vector<Column> columns;
  std::optional<RowFormat> quantized_as;
  int64_t step = 0;
  int64_t clock = 0;
};

// The next part of some of a table's columns. `table` is a position among the headers.
struct TableBlock {
  size_t table;
  std::vector<NamedTensor> columns;
};

// What an export says about its tables before their blocks. It borrows its arrays from the export.
struct ExportStart {
  std::span<const TableHeader> headers;
  std::span<const uint64_t> origins;  // one for each table
  bool read_only = false;             // all the tables are read-only
};

struct ExportRequest {
  std::vector<std::string> tables;
  bool keys_only = false;
  // These are called on the calling thread, and an error from either ends the export.
  std::function<absl::Status(const ExportStart&)> on_start;
  std::function<absl::Status(TableBlock)> on_block;
};

// Says how an import's tables are put in place.
struct ImportCommit {
  enum class Role : uint8_t { kLead, kFollow, kRestore };
  struct Identity {
    uint64_t origin;
    int64_t version = 0;
    int64_t changes = 1;
  };

  Role role = Role::kLead;
  std::vector<Identity> tables;  // when empty, the origins are derived from the request id
};

// Its functions are called on the calling thread.
struct ImportRequest {
  std::vector<TableHeader> headers;
  // Returns the next block, or nothing after the last.
  std::function<absl::StatusOr<std::optional<TableBlock>>()> next_block;
  bool replace = false;  // the tables may replace others of the same names
  // The tables come from --load. They are read-only, and replace all that came from it before.
  bool preload = false;
  std::string device;
  std::string request_id;
  bool estimated = false;  // a keyed table may have more or fewer entries than its header says
  // Is called when all that is left is to put the tables in place. It gets the version of the table
  // that each would replace, or 0.
  std::function<absl::StatusOr<ImportCommit>(std::span<const int64_t> versions)> await_commit =
      [](auto /*versions*/) { return ImportCommit(); };
  // Is called now and then after the last block, while the tables are being stored.
  std::function<void()> still_working = [] {};
};

struct ImportReply {
  std::vector<ImportedTable> tables;
  bool repeated = false;
};

// Returns the columns that hold `count` records: the rows, and then each slot.
inline std::vector<Column> RecordColumns(const RecordLayout& layout, int64_t count) {
  const DType dtype = layout.format == RowFormat::kFloat32    ? DType::kFloat32
                      : layout.format == RowFormat::kFloat16  ? DType::kFloat16
                      : layout.format == RowFormat::kBFloat16 ? DType::kBFloat16
                                                              : DType::kUInt8;
  std::vector<Column> columns = {
      {std::string(kRowsColumn), dtype, {count, layout.row_bytes / SizeOf(dtype)}}};
  for (const std::string_view slot : layout.slots) {
    columns.push_back({std::string(slot), DType::kFloat32, {count, layout.slot_width}});
  }
  return columns;
}

}  // namespace sparseops::api
