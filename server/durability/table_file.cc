#include "server/durability/table_file.h"

#include <algorithm>

#include "server/durability/format.h"
#include "server/rows/record_check.h"
#include "server/storage/codec.h"

namespace sparseops {
namespace {

// A sync of the log may have to wait for all that other files have not yet synced.
constexpr int64_t kBytesPerSync = 16 << 20;

// A table on its way from its file.
struct Loading {
  absl::Status Begin(Fields fields, const TableMaker& make_table);
  absl::Status AddBlock(Fields fields);

  TablePtr table;
  TableState state;
  Table::Bookkeeping bookkeeping;
  int64_t entries_left = 0;  // rows and candidates
};

absl::Status Loading::Begin(Fields fields, const TableMaker& make_table) {
  ASSIGN_OR_RETURN(const auto header, FromFields<stored::TableHeader>(fields));
  ASSIGN_OR_RETURN(TableSpec spec, stored::ToTableSpec(header.spec));
  const auto is_count = [](int64_t count) { return count >= 0 && count <= int64_t{1} << 40; };
  if (!is_count(header.size) || !is_count(header.index_room) || !is_count(header.candidate_count) ||
      !std::ranges::all_of(header.candidate_rooms, is_count) || header.evictions < 0 ||
      header.evictions > kMaxCount) {
    return absl::DataLossError("its counts are out of range");
  }
  state = {spec, header.step, header.clock};
  entries_left = header.size + header.candidate_count;

  spec.retention = {};  // until every row is in
  ASSIGN_OR_RETURN(table,
                   make_table(header.name, spec, header.device, Table::Start::kBlank, header.size));
  if (!spec.rows) RETURN_IF_ERROR(table->SizeIndex(header.index_room));
  if (spec.rows && header.size != table->size()) {
    return absl::DataLossError("its counts are out of range");
  }
  table->SetOrigin(header.origin);
  table->history().sequence = table->history().file_sequence = header.sequence;
  table->counters().evictions = header.evictions;

  MemoryBudget& memory = table->host_memory();
  if (state.spec.retention.evicts())
    RETURN_IF_ERROR(bookkeeping.recency.Reserve(header.size, memory));
  RETURN_IF_ERROR(bookkeeping.admission.Size(header.candidate_rooms, memory));
  return bookkeeping.admission.Add(header.candidates, memory);
}

absl::Status Loading::AddBlock(Fields fields) {
  ASSIGN_OR_RETURN(const auto block, FromFields<stored::Block>(fields));
  const int64_t record_bytes = table->layout().record_bytes;
  const int64_t count = std::ssize(block.records) / record_bytes;
  if (count * record_bytes != std::ssize(block.records) ||
      (!block.keys.empty() && std::ssize(block.keys) != count) ||
      block.stamps.size() != (state.spec.retention.evicts() ? block.keys.size() : 0)) {
    return absl::DataLossError("a block's arrays do not match");
  }
  entries_left -= count + std::ssize(block.candidates);
  RETURN_IF_ERROR(bookkeeping.admission.Add(block.candidates, table->host_memory()));
  if (count == 0) return absl::OkStatus();

  RETURN_IF_ERROR(bookkeeping.recency.Load(block.keys, block.stamps, table->host_memory()));
  const Tensor records = Tensor::View(DType::kUInt8, {count, record_bytes}, block.records.data());
  table->RaiseBounds(BoundRecords(*table->spec(), records));
  return block.keys.empty() ? table->Fill(block.first, records)
                            : table->Fill(block.keys, records, block.coarse_times);
}

}  // namespace

absl::Status WriteTable(RecordWriter& file, const Table& table, SnapshotCut& cut,
                        const Pause& pause) {
  const SnapshotCut::Summary& summary = cut.summary();
  const stored::TableHeader header = {.name = table.name(),
                                      .device = table.history().device,
                                      .spec = stored::FromTableSpec(summary.state.spec),
                                      .sequence = summary.sequence,
                                      .size = summary.size,
                                      .index_room = summary.index_room,
                                      .step = summary.state.step,
                                      .clock = summary.state.clock,
                                      .evictions = summary.evictions,
                                      .origin = table.origin(),
                                      .candidate_count = summary.candidates,
                                      .candidate_rooms = summary.candidate_rooms};
  RETURN_IF_ERROR(file.Append(ToRecord(header)));
  for (int64_t synced = 0; !cut.done();) {
    ASSIGN_OR_RETURN(const std::vector<SnapshotCut::Block> blocks, cut.Next());
    for (const auto& [first, keys, stamps, coarse_times, records, candidates] : blocks) {
      RETURN_IF_ERROR(file.Append(ToRecord(stored::Block{
          first, keys, stamps, records.span<std::byte>(), coarse_times, candidates})));
    }
    if (file.size() - synced >= kBytesPerSync) RETURN_IF_ERROR(file.Sync(synced = file.size()));
    RETURN_IF_ERROR(pause());
  }
  return absl::OkStatus();
}

absl::StatusOr<TablePtr> ReadTable(RecordReader& file, const TableMaker& make_table) {
  Loading loading;
  ASSIGN_OR_RETURN(const Fields header, file.Expect());
  RETURN_IF_ERROR(file.InFile(loading.Begin(header, make_table)));
  while (loading.entries_left > 0) {
    ASSIGN_OR_RETURN(const Fields block, file.Expect());
    RETURN_IF_ERROR(file.InFile(loading.AddBlock(block)));
  }
  Table& table = *loading.table;
  RETURN_IF_ERROR(
      file.InFile(table.Restore(loading.state, std::move(loading.bookkeeping), kMaxCount)));
  table.StopClockAt(loading.state.clock);
  return loading.table;
}

}  // namespace sparseops
