#include "server/durability/table_file.h"

#include <algorithm>

#include "server/durability/format.h"
#include "server/rows/record_check.h"
#include "server/storage/codec.h"
#include "server/tables/builder.h"

namespace sparseops {
namespace {

// A sync of the log may have to wait for all the unsynced data of other files, so a table's file is
// synced in steps.
constexpr int64_t kBytesPerSync = 16 << 20;

absl::StatusOr<TableBuilder> BeginTable(const stored::TableHeader& header,
                                        const Placement& placement) {
  ASSIGN_OR_RETURN(const ParsedSpec spec, stored::ToTableSpec(header.spec));
  const auto is_count = [](int64_t count) { return count >= 0 && count <= int64_t{1} << 40; };
  if (!is_count(header.size) || !is_count(header.index_capacity) ||
      !is_count(header.candidate_count) ||
      !std::ranges::all_of(header.candidate_capacities, is_count) ||
      !stored::CheckCounts({header.evictions}).ok() ||
      (spec.rows && header.size != placement.shard().RowsOf(*spec.rows))) {
    return absl::DataLossError("its counts are out of range");
  }
  ASSIGN_OR_RETURN(const TablePtr table,
                   placement.RestoreTable(header.name, TableBuilder::BlankSpec(spec), header.device,
                                          Table::Start::kBlank, header.size));
  table->SetOrigin(header.origin);
  table->history().sequence = table->history().file_sequence = header.sequence;
  table->counters().evictions = header.evictions;

  TableBuilder builder(table, {spec, header.step, header.clock});
  RETURN_IF_ERROR(builder.SizeIndexes(header.index_capacity, header.candidate_capacities));
  RETURN_IF_ERROR(builder.ReserveStamps(header.size));
  RETURN_IF_ERROR(builder.AddCandidates(header.candidates));
  return builder;
}

// Subtracts the block's rows and candidates from `items_left`.
absl::Status AddBlock(Fields fields, TableBuilder& builder, int64_t& items_left) {
  ASSIGN_OR_RETURN(const auto block, FromFields<stored::Block>(fields));
  const int64_t record_bytes = builder.table().layout().record_bytes;
  const int64_t count = std::ssize(block.records) / record_bytes;
  if (count * record_bytes != std::ssize(block.records) ||
      (!block.keys.empty() && std::ssize(block.keys) != count) ||
      block.stamps.size() != (builder.evicts() ? block.keys.size() : 0)) {
    return absl::DataLossError("a block's arrays do not match");
  }
  items_left -= count + std::ssize(block.candidates);
  RETURN_IF_ERROR(builder.AddCandidates(block.candidates));
  const Tensor records = Tensor::View(DType::kUInt8, {count, record_bytes}, block.records.data());
  return builder.AddRows({records, BoundRecords(*builder.table().spec(), records), block.first,
                          block.keys, block.stamps, block.coarse_times});
}

}  // namespace

absl::Status WriteTable(EntryWriter& file, SnapshotCut& cut, const Pause& pause) {
  RETURN_IF_ERROR(file.Append(ToEntry(cut.header())));
  for (int64_t synced = 0; !cut.done();) {
    ASSIGN_OR_RETURN(const std::vector<SnapshotCut::Block> blocks, cut.Next());
    for (const auto& [first, keys, stamps, coarse_times, records, candidates] : blocks) {
      RETURN_IF_ERROR(file.Append(ToEntry(stored::Block{
          first, keys, stamps, records.span<std::byte>(), coarse_times, candidates})));
    }
    if (file.size() - synced >= kBytesPerSync) RETURN_IF_ERROR(file.Sync(synced = file.size()));
    RETURN_IF_ERROR(pause());
  }
  return absl::OkStatus();
}

absl::StatusOr<TablePtr> ReadTable(EntryReader& file, const Placement& placement) {
  ASSIGN_OR_RETURN(const Fields fields, file.Expect());
  ASSIGN_OR_RETURN(const auto header, file.InFile(FromFields<stored::TableHeader>(fields)));
  ASSIGN_OR_RETURN(TableBuilder builder, file.InFile(BeginTable(header, placement)));
  for (int64_t items_left = header.size + header.candidate_count; items_left > 0;) {
    ASSIGN_OR_RETURN(const Fields block, file.Expect());
    RETURN_IF_ERROR(file.InFile(AddBlock(block, builder, items_left)));
  }
  return file.InFile(std::move(builder).Finish(kMaxCount));
}

}  // namespace sparseops
