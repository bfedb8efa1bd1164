#include "server/tables/table_file.h"

#include "server/storage/codec.h"
#include "server/tables/format.h"
#include "server/tables/record_check.h"

namespace sparseops {
namespace {

// A sync of the log may have to wait for all that other files have not yet synced.
constexpr int64_t kBytesPerSync = 16 << 20;

// Gives the number of its rows.
absl::StatusOr<int64_t> AddBlock(Fields fields, Table& table, Buffer<Recency::Entry>* stamps) {
  ASSIGN_OR_RETURN(const auto block, FromFields<stored::Block>(fields));
  const int64_t record_bytes = table.layout().record_bytes;
  const int64_t count = std::ssize(block.records) / record_bytes;
  if (count * record_bytes != std::ssize(block.records) ||
      (!block.keys.empty() && std::ssize(block.keys) != count) ||
      block.stamps.size() != (stamps != nullptr ? block.keys.size() : 0)) {
    return absl::DataLossError("a block's arrays do not match");
  }
  for (size_t i = 0; i < block.stamps.size(); ++i) {
    stamps->push_back({block.keys[i], block.stamps[i]});
  }
  const Tensor records = Tensor::View(DType::kUInt8, {count, record_bytes}, block.records.data());
  table.RaiseBounds(BoundRecords(*table.spec(), records));
  RETURN_IF_ERROR(block.keys.empty() ? table.Fill(block.first, records)
                                     : table.Fill(block.keys, records));
  return count;
}

struct Beginning {
  TablePtr table;
  TableState state;
  int64_t size;
};

absl::StatusOr<Beginning> Begin(Fields fields, const TableMaker& make_table) {
  ASSIGN_OR_RETURN(const auto header, FromFields<stored::TableHeader>(fields));
  ASSIGN_OR_RETURN(TableSpec spec, stored::ToTableSpec(header.spec));
  constexpr int64_t kMaxKeys = int64_t{1} << 40;
  if (header.size < 0 || header.size > kMaxKeys || header.index_room < 0 ||
      header.index_room > kMaxKeys || header.evictions < 0 || header.evictions > kMaxCount) {
    return absl::DataLossError("its counts are out of range");
  }
  Beginning result = {.state = {spec, header.step, header.clock}, .size = header.size};
  const auto* candidates = reinterpret_cast<const Admission::Candidate*>(header.candidates.data());
  result.state.candidates.assign(candidates,
                                 candidates + header.candidates.size() / sizeof(*candidates));
  spec.retention = {};  // until every row is in
  ASSIGN_OR_RETURN(result.table,
                   make_table(header.name, spec, header.device, Table::Start::kBlank, header.size));
  if (!spec.rows) RETURN_IF_ERROR(result.table->SizeIndex(header.index_room));
  if (spec.rows && header.size != result.table->size()) {
    return absl::DataLossError("its counts are out of range");
  }
  result.table->SetOrigin(header.origin);
  result.table->history().sequence = result.table->history().file_sequence = header.sequence;
  result.table->counters().evictions = header.evictions;
  return result;
}

}  // namespace

absl::Status WriteTable(RecordWriter& file, const Table& table, SnapshotCut& cut,
                        const Pause& pause) {
  const auto& [state, sequence, size, index_room, evictions] = cut.summary();
  const stored::TableHeader header = {.name = table.name(),
                                      .device = table.history().device,
                                      .spec = stored::FromTableSpec(state.spec),
                                      .sequence = sequence,
                                      .size = size,
                                      .index_room = index_room,
                                      .step = state.step,
                                      .clock = state.clock,
                                      .evictions = evictions,
                                      .origin = table.origin(),
                                      .candidates = std::as_bytes(std::span(state.candidates))};
  RETURN_IF_ERROR(file.Append(ToRecord(header)));
  for (int64_t synced = 0; !cut.done();) {
    ASSIGN_OR_RETURN(const std::vector<SnapshotCut::Block> blocks, cut.Next());
    for (const auto& [first, keys, stamps, records] : blocks) {
      RETURN_IF_ERROR(
          file.Append(ToRecord(stored::Block{first, keys, stamps, records.span<std::byte>()})));
    }
    if (file.size() - synced >= kBytesPerSync) RETURN_IF_ERROR(file.Sync(synced = file.size()));
    RETURN_IF_ERROR(pause());
  }
  return file.Publish();
}

absl::StatusOr<TablePtr> ReadTable(RecordReader& file, const TableMaker& make_table) {
  ASSIGN_OR_RETURN(const Fields header, file.Expect());
  absl::StatusOr<Beginning> begun = Begin(header, make_table);
  RETURN_IF_ERROR(file.InFile(begun.status()));
  auto& [table, state, size] = *begun;

  Buffer<Recency::Entry> stamps;
  for (int64_t rows = 0; rows < size;) {
    ASSIGN_OR_RETURN(const Fields block, file.Expect());
    const auto added = AddBlock(block, *table, state.spec.retention.evicts() ? &stamps : nullptr);
    RETURN_IF_ERROR(file.InFile(added.status()));
    rows += *added;
  }
  const int64_t clock = state.clock;
  RETURN_IF_ERROR(file.InFile(table->Restore(std::move(state), stamps, kMaxCount)));
  table->StopClockAt(clock);
  return table;
}

}  // namespace sparseops
