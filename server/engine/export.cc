#include "server/engine/export.h"

#include <algorithm>
#include <cstring>

#include "kernels/core/memory_meter.h"
#include "server/engine/batch.h"
#include "server/tables/locks.h"

namespace sparseops {
namespace {

// Small enough that neither a writer nor a polling thread waits long for one block.
constexpr int64_t kBlockBytes = 512 << 10;
constexpr int64_t kCandidateWidth = sizeof(Admission::Candidate) / sizeof(int64_t);

absl::StatusOr<std::vector<NamedTensor>> SplitRecords(const RecordLayout& layout,
                                                      const Tensor& records) {
  std::vector<NamedTensor> columns;
  for (const Column& column : RecordColumns(layout, records.dim(0))) {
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

absl::StatusOr<Export> Export::Begin(std::span<const TablePtr> tables, TableCut::Content content,
                                     const Streams& streams) {
  const MemoryMeter::Unmetered counted_by_cuts;
  Export result(content);  // outlives the locks, which a cut's destructor takes
  const TableLocks locks(TableLocks::Kind::kWriter, tables, streams);
  for (const TablePtr& table : tables) {
    auto cut = TableCut::Take(table, content);
    RETURN_IF_ERROR(InTable(*table, cut.status()));
    result.headers_.push_back(result.Describe(**cut));
    result.origins_.push_back(table->origin());
    result.read_only_ &= table->read_only();
    result.cuts_.push_back(*std::move(cut));
  }
  return result;
}

TableHeader Export::Describe(const TableCut& cut) const {
  const TableState& state = cut.state();
  TableHeader header = {
      .name = cut.table().name(), .spec = state.spec, .step = state.step, .clock = state.clock};
  const auto add = [&](std::string_view name, Shape shape) {
    header.columns.push_back({std::string(name), DType::kInt64, std::move(shape)});
  };
  if (content_ == TableCut::Content::kKeys) {
    add(kKeysColumn, {cut.size()});
    return header;
  }
  header.columns = RecordColumns(cut.table().layout(), cut.size());
  if (header.columns[0].dtype == DType::kUInt8) header.quantized_as = state.spec.format;
  if (cut.table().keyed()) add(kKeysColumn, {cut.size()});
  if (cut.has_stamps()) add(kChangedColumn, {cut.size()});
  if (!state.candidates.empty()) {
    add(kCandidatesColumn, {std::ssize(state.candidates), kCandidateWidth});
  }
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
    if (keys_only || cut.table().keyed()) add(kKeysColumn, Tensor::Of(std::move(block.keys)));
    if (cut.has_stamps()) add(kChangedColumn, Tensor::Of(std::move(block.stamps)));
  } else if (!keys_only && candidates_sent_ < cut.state().candidates.size()) {
    const auto left = std::span(cut.state().candidates).subspan(candidates_sent_);
    const int64_t count = std::min<int64_t>(std::ssize(left), kBlockBytes / sizeof(left[0]));
    add(kCandidatesColumn, Tensor::View(DType::kInt64, {count, kCandidateWidth}, left.data()));
    candidates_sent_ += count;
  }
  return columns;
}

absl::StatusOr<std::optional<TableBlock>> Export::Next() {
  for (; table_ < cuts_.size(); cuts_[table_++].reset(), candidates_sent_ = 0) {
    auto columns = NextColumns(*cuts_[table_]);
    RETURN_IF_ERROR(InTable(cuts_[table_]->table(), columns.status()));
    if (!columns->empty()) return TableBlock{table_, *std::move(columns)};
  }
  return std::nullopt;
}

}  // namespace sparseops
