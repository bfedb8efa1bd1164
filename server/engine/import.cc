#include "server/engine/import.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "server/rows/record_check.h"

namespace sparseops {
namespace {

constexpr int64_t kMaxCandidates = 1 << 28;

const Tensor* FindTensor(std::span<const NamedTensor> columns, std::string_view name) {
  const auto found = std::ranges::find(columns, name, &NamedTensor::name);
  return found == columns.end() ? nullptr : &found->tensor;
}

std::string Describe(const api::Column& column) {
  return Cat(Quoted(column.name), " (", column.dtype, ", ", column.shape, ")");
}

}  // namespace

const api::Column* TableImport::FindColumn(std::string_view name) const {
  const auto found = std::ranges::find(header_.columns, name, &api::Column::name);
  return found == header_.columns.end() ? nullptr : &*found;
}

absl::Status TableImport::CheckColumns(const Shard& shard) {
  const api::Column* rows = FindColumn(api::kRowsColumn);
  if (rows == nullptr || rows->shape.size() != 2) return Invalid("the rows must be a 2-D column");
  size_ = header_.spec.rows ? shard.RowsOf(*header_.spec.rows) : rows->shape[0];
  if (size_ < rows->shape[0] && !shard.whole()) {
    return Invalid("this server is shard ", shard, ", and takes only ", size_, " of the ",
                   rows->shape[0], " rows; connect with the addresses of all shards");
  }
  given_format_ = rows->dtype == DType::kFloat16    ? RowFormat::kFloat16
                  : rows->dtype == DType::kBFloat16 ? RowFormat::kBFloat16
                                                    : header_.quantized_as.value_or(given_format_);
  RecordLayout layout(header_.spec);
  layout.format = given_format_;
  layout.row_bytes = RowBytes(given_format_, layout.dim);
  has_slots_ = !layout.slots.empty() && FindColumn(layout.slots[0]) != nullptr;
  if (!has_slots_) layout.slots = {};

  std::vector<api::Column> expected = api::RecordColumns(layout, size_);
  if (rows->dtype == DType::kFloat64 && !header_.quantized_as) expected[0].dtype = rows->dtype;
  if (!header_.spec.rows) {
    expected.push_back({std::string(api::kKeysColumn), DType::kInt64, {size_}});
    if (FindColumn(api::kChangedColumn) != nullptr) {
      expected.push_back({std::string(api::kChangedColumn), DType::kInt64, {size_}});
    }
    if (const api::Column* given = FindColumn(api::kCandidatesColumn);
        given && !given->shape.empty()) {
      const int64_t count = std::clamp<int64_t>(given->shape[0], 0, kMaxCandidates);
      expected.push_back({given->name, DType::kInt64, {count, 3}});
    }
  }
  for (const api::Column& column : expected) {
    const api::Column* given = FindColumn(column.name);
    if (given == nullptr) return Invalid("column ", Describe(column), " is missing");
    if (*given != column) {
      return Invalid("column ", Describe(*given), " must be ", Describe(column));
    }
  }
  if (expected.size() != header_.columns.size()) {
    return Invalid("there are ", header_.columns.size(), " columns, but the table takes only ",
                   ListNames(expected));
  }
  return absl::OkStatus();
}

absl::StatusOr<TableImport> TableImport::Begin(api::TableHeader header, std::string_view device,
                                               bool estimated, const Placement& placement) {
  RETURN_IF_ERROR(header.spec.Check());
  TableImport import(std::move(header));
  RETURN_IF_ERROR(import.CheckColumns(placement.shard()));
  import.exact_ = !estimated || import.header_.spec.rows;
  const api::TableHeader& given = import.header_;
  ASSIGN_OR_RETURN(TablePtr table,
                   placement.NewTable(given.name, TableBuilder::BlankSpec(given.spec), device,
                                      Table::Start::kBlank, import.size_));
  import.builder_.emplace(std::move(table), TableState{given.spec, given.step, given.clock});
  if (import.FindColumn(api::kChangedColumn))
    RETURN_IF_ERROR(import.builder_->ReserveStamps(import.size_));
  import.stored_row_.resize(given.spec.dim);
  return import;
}

absl::StatusOr<int64_t> TableImport::CheckBlock(std::span<const NamedTensor> columns) const {
  if (columns.empty() || columns[0].tensor.rank() == 0) return Invalid("a block has no columns");
  const int64_t count = columns[0].tensor.dim(0);
  const bool of_candidates = columns[0].name == api::kCandidatesColumn;
  size_t expected = 0;
  for (const api::Column& column : header_.columns) {
    if ((column.name == api::kCandidatesColumn) != of_candidates) continue;
    ++expected;
    const Tensor* tensor = FindTensor(columns, column.name);
    if (tensor == nullptr) return Invalid("a block lacks column ", column.name);
    Shape shape = column.shape;
    shape[0] = count;
    RETURN_IF_ERROR(CheckDType(column.name, *tensor, {column.dtype}));
    RETURN_IF_ERROR(CheckShape(column.name, *tensor, shape));
    const int64_t most = exact_ ? column.shape[0] : of_candidates ? kMaxCandidates : INT64_MAX;
    if (count > most - (of_candidates ? candidates_done_ : rows_done_)) {
      return Invalid("the blocks have more than the header's ", Describe(column));
    }
  }
  if (columns.size() != expected) return Invalid("a block has a column that the header lacks");
  return count;
}

absl::Status TableImport::Append(std::span<const NamedTensor> columns) {
  ASSIGN_OR_RETURN(const int64_t count, CheckBlock(columns));
  if (columns[0].name != api::kCandidatesColumn) return AppendRows(columns, count);
  const auto* candidates = static_cast<const Admission::Candidate*>(columns[0].tensor.data());
  candidates_done_ += count;
  return builder_->AddCandidates({candidates, candidates + count});
}

// Stores row `i` in `record` in the table's format, and adds up the rounding error. It also leaves
// the row in `row`, as float32.
absl::Status TableImport::ConvertRow(const Tensor& rows, int64_t i, std::span<float> row,
                                     std::byte* record) {
  const auto* wide = rows.dtype() == DType::kFloat64 ? RowsOf(rows).Row<double>(i) : nullptr;
  if (wide == nullptr) DecodeRow(given_format_, RowsOf(rows).Row<std::byte>(i), row);
  for (size_t column = 0; wide != nullptr && column < row.size(); ++column) {
    row[column] = static_cast<float>(wide[column]);
    if (std::isinf(row[column]) && !std::isinf(wide[column])) {
      return Invalid("column ", column, " = ", wide[column], " is too large for float32");
    }
  }
  RETURN_IF_ERROR(EncodeRow(header_.spec.format, row, record));
  DecodeRow(header_.spec.format, record, stored_row_);
  for (size_t column = 0; column < row.size(); ++column) {
    const double error =
        std::abs((wide ? wide[column] : row[column]) - double{stored_row_[column]});
    max_error_ = std::max(max_error_, error);
    squared_error_ += error * error;
  }
  return absl::OkStatus();
}

// Names a row by its key, for an error. In a fixed table, the key is the row's position in the
// whole source.
std::string TableImport::NameRow(std::span<const NamedTensor> columns, int64_t i) const {
  if (!builder_->table().keyed())
    return Cat("rows[", builder_->table().shard().KeyAt(rows_done_ + i), "]");
  return Cat("the row of key ", FindTensor(columns, api::kKeysColumn)->span<int64_t>()[i]);
}

absl::StatusOr<Tensor> TableImport::MakeRecords(std::span<const NamedTensor> columns,
                                                int64_t count) {
  const RecordLayout& layout = builder_->table().layout();
  const Tensor& rows = *FindTensor(columns, api::kRowsColumn);
  const bool converts = given_format_ != layout.format || rows.dtype() == DType::kFloat64;
  if (!converts && layout.slots.empty()) return rows;

  ASSIGN_OR_RETURN(Tensor host, Tensor::Allocate(DType::kUInt8, {count, layout.record_bytes}));
  const Strided records = RowsOf(host);
  const Strided given = RowsOf(rows);
  Buffer<float> row(layout.dim);
  for (int64_t i = 0; i < count; ++i) {
    auto* record = records.Row<std::byte>(i);
    if (!converts) {
      std::memcpy(record, given.Row<void>(i), layout.row_bytes);
      if (!has_slots_) DecodeRow(layout.format, record, row);
    } else if (const absl::Status status = ConvertRow(rows, i, row, record); !status.ok()) {
      return Within(NameRow(columns, i), status);
    }
    if (!has_slots_) StartSlots(header_.spec, layout, row, record);
  }
  for (size_t slot = 0; has_slots_ && slot < layout.slots.size(); ++slot) {
    const Strided from = RowsOf(*FindTensor(columns, layout.slots[slot]));
    const Strided to = records.Shifted(layout.SlotOffset(slot));
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(to.Row<void>(i), from.Row<void>(i), from.stride);
    }
  }
  return host;
}

absl::Status TableImport::AppendRows(std::span<const NamedTensor> columns, int64_t count) {
  ASSIGN_OR_RETURN(const Tensor host, MakeRecords(columns, count));
  const Tensor records =
      Tensor::View(DType::kUInt8, {count, builder_->table().layout().record_bytes}, host.data());
  const auto name_of = [&](int64_t i) { return NameRow(columns, i); };
  TableBuilder::Block block = {.records = records, .first = rows_done_};
  ASSIGN_OR_RETURN(block.bounds, CheckRecords(header_.spec, records, name_of));
  if (const Tensor* keys = FindTensor(columns, api::kKeysColumn))
    block.keys = keys->span<int64_t>();
  if (const Tensor* changed = FindTensor(columns, api::kChangedColumn)) {
    block.stamps = changed->span<int64_t>();
  }
  rows_done_ += count;
  return builder_->AddRows(block);
}

absl::StatusOr<TableImport::Result> TableImport::Finish() && {
  for (const api::Column& column : header_.columns) {
    const int64_t done = column.name == api::kCandidatesColumn ? candidates_done_ : rows_done_;
    if (exact_ && done < column.shape[0]) {
      return Invalid("only ", done, " of ", Describe(column), " came");
    }
  }
  ASSIGN_OR_RETURN(TablePtr table, std::move(*builder_).Finish(kMaxImportedCount));
  table->clock().Start();
  const auto values = static_cast<double>(std::max<int64_t>(rows_done_ * header_.spec.dim, 1));
  return Result{std::move(table), max_error_, std::sqrt(squared_error_ / values)};
}

}  // namespace sparseops
