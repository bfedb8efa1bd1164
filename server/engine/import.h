#pragma once

#include <span>
#include <vector>

#include "common/api/transfer.h"
#include "server/tables/builder.h"
#include "server/tables/placement.h"

namespace sparseops {

// Validates the blocks of one imported table, and builds the table from them, out of sight of other
// calls. It is for one thread, and the placement outlives it.
class TableImport {
 public:
  // Takes all the memory that the rows need, so that a table that does not fit is refused at once.
  // If the header's sizes are `estimated`, a keyed table may turn out to have others.
  static absl::StatusOr<TableImport> Begin(api::TableHeader header, std::string_view device,
                                           bool estimated, const Placement& placement);

  absl::Status Append(std::span<const NamedTensor> columns);

  struct Result {
    TablePtr table;
    // These compare the rows as stored with the rows as given.
    double max_error = 0;
    double rms_error = 0;
  };
  // Fails unless every column is complete.
  absl::StatusOr<Result> Finish() &&;

 private:
  explicit TableImport(api::TableHeader header) : header_(std::move(header)) {}

  const api::Column* FindColumn(std::string_view name) const;
  absl::Status CheckColumns(const Shard& shard);
  absl::StatusOr<int64_t> CheckBlock(std::span<const NamedTensor> columns) const;
  absl::Status AppendRows(std::span<const NamedTensor> columns, int64_t count);
  absl::StatusOr<Tensor> MakeRecords(std::span<const NamedTensor> columns, int64_t count);
  std::string NameRow(std::span<const NamedTensor> columns, int64_t i) const;
  absl::Status ConvertRow(const Tensor& rows, int64_t i, std::span<float> row, std::byte* record);

  api::TableHeader header_;
  RowFormat given_format_ = RowFormat::kFloat32;  // This also stands for float64 rows.
  bool has_slots_ = false;
  bool exact_ = true;  // It is false if the header's sizes are only estimates.
  int64_t size_ = 0;
  std::optional<TableBuilder> builder_;

  int64_t rows_done_ = 0;
  int64_t candidates_done_ = 0;

  Buffer<float> stored_row_;
  double max_error_ = 0;
  double squared_error_ = 0;
};

}  // namespace sparseops
