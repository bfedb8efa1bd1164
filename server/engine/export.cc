#include "server/engine/export.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/memory_meter.h"
#include "server/tables/locks.h"

namespace sparseops {
namespace {

// A block is small enough that neither a writer nor a polling thread waits long for it.
constexpr int64_t kBlockBytes = 512 << 10;
constexpr int64_t kCandidateWidth = sizeof(Admission::Candidate) / sizeof(int64_t);

// Splits records into a column of rows and a column for each slot.
absl::StatusOr<std::vector<NamedTensor>> SplitRecords(const RecordLayout& layout,
                                                      const Tensor& records) {
  std::vector<NamedTensor> columns;
  for (const api::Column& column : api::RecordColumns(layout, records.dim(0))) {
    ASSIGN_OR_RETURN(const Tensor tensor, Tensor::Allocate(column.dtype, column.shape));
    const int64_t offset = columns.empty() ? 0 : layout.SlotOffset(columns.size() - 1);
    const Strided from = RowsOf(records).Shifted(offset);
    const Strided to = RowsOf(tensor);
    for (int64_t i = 0; i < records.dim(0); ++i) {
      std::memcpy(to.Row<void>(i), from.Row<void>(i), to.stride);
    }
    columns.push_back({column.name, tensor});
  }
  return columns;
}

}  // namespace

Export::Export(std::span<const TablePtr> tables, TableCut::Content content, const Streams& streams)
    : content_(content) {
  const MemoryMeter::Unmetered counted_with_the_tables;
  cuts_.reserve(tables.size());
  const WriterLocks locks(tables, streams);
  for (const TablePtr& table : tables) {
    headers_.push_back(
        Describe(*cuts_.emplace_back(std::make_unique<TableCut>(locks, table, content))));
    origins_.push_back(table->origin());
    read_only_ &= table->read_only();
  }
}

api::TableHeader Export::Describe(const TableCut& cut) const {
  const TableState& state = cut.state();
  api::TableHeader header = {
      .name = cut.table().name(), .spec = state.spec, .step = state.step, .clock = state.clock};
  const auto add = [&](std::string_view name, Shape shape) {
    header.columns.push_back({std::string(name), DType::kInt64, std::move(shape)});
  };
  if (content_ == TableCut::Content::kKeys) {
    add(api::kKeysColumn, {cut.size()});
    return header;
  }
  header.columns = api::RecordColumns(cut.table().layout(), cut.size());
  if (header.columns[0].dtype == DType::kUInt8) header.quantized_as = state.spec.format;
  if (cut.table().keyed()) add(api::kKeysColumn, {cut.size()});
  if (cut.has_stamps()) add(api::kChangedColumn, {cut.size()});
  if (cut.candidates() > 0) add(api::kCandidatesColumn, {cut.candidates(), kCandidateWidth});
  return header;
}

absl::StatusOr<std::vector<NamedTensor>> Export::NextColumns(TableCut& cut) {
  const bool keys_only = content_ == TableCut::Content::kKeys;
  const RecordLayout& layout = cut.table().layout();
  const int64_t entry_bytes = int64_t{sizeof(int64_t)} + (keys_only ? 0 : layout.record_bytes);
  ASSIGN_OR_RETURN(TableCut::Block block, cut.Read(kBlockBytes / entry_bytes + 1));
  std::vector<NamedTensor> columns;
  const auto add = [&](std::string_view name, Tensor tensor) {
    columns.push_back({std::string(name), std::move(tensor)});
  };
  if (!block.keys.empty()) {
    if (!keys_only) {
      ASSIGN_OR_RETURN(columns, SplitRecords(layout, block.records));
    }
    if (keys_only || cut.table().keyed()) add(api::kKeysColumn, Tensor::Of(std::move(block.keys)));
    if (cut.has_stamps()) add(api::kChangedColumn, Tensor::Of(std::move(block.stamps)));
    return columns;
  }
  ASSIGN_OR_RETURN(const auto candidates,
                   cut.ReadCandidates(kBlockBytes / sizeof(Admission::Candidate)));
  if (candidates.empty()) return columns;
  ASSIGN_OR_RETURN(const Tensor tensor,
                   Tensor::Allocate(DType::kInt64, {std::ssize(candidates), kCandidateWidth}));
  std::memcpy(tensor.data(), candidates.data(), tensor.bytes());
  add(api::kCandidatesColumn, tensor);
  return columns;
}

absl::StatusOr<std::optional<api::TableBlock>> Export::Next() {
  for (; table_ < cuts_.size(); cuts_[table_++].reset()) {
    auto columns = NextColumns(*cuts_[table_]);
    RETURN_IF_ERROR(InTable(cuts_[table_]->table(), columns.status()));
    if (!columns->empty()) return api::TableBlock{table_, *std::move(columns)};
  }
  return std::nullopt;
}

}  // namespace sparseops
