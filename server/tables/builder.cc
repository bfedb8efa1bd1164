#include "server/tables/builder.h"

#include <algorithm>
#include <set>

#include "server/rows/fixed_rows.h"
#include "server/rows/keyed_rows.h"

namespace sparseops {

absl::Status TableBuilder::SizeIndexes(int64_t key_capacity,
                                       std::span<const int64_t> candidate_capacities) {
  KeyedRows* const rows = table_->mutable_rows(*this).keyed();
  if (rows != nullptr) RETURN_IF_ERROR(rows->ResetIndex(key_capacity));
  return table_->retention(*this).admission().ReserveGenerations(candidate_capacities,
                                                                 table_->host_memory());
}

absl::Status TableBuilder::ReserveStamps(int64_t rows) {
  return evicts() ? recency_.Reserve(rows, table_->host_memory()) : absl::OkStatus();
}

absl::Status TableBuilder::AddRows(const Block& block) {
  if (block.records.dim(0) == 0) return absl::OkStatus();
  if (evicts()) RETURN_IF_ERROR(recency_.Add(block.keys, block.stamps, table_->host_memory()));
  table_->bounds(*this).Include(block.bounds);
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, table_->device().Lease());
  return block.keys.empty() ? AddConsecutive(*stream, block) : AddByKey(*stream, block);
}

absl::Status TableBuilder::AddByKey(Stream& stream, const Block& block) {
  Table& table = *table_;
  const int64_t before = table.size();
  RETURN_IF_ERROR(api::CheckKeys(table.Traits(), {"keys", table.keyed() ? before : 0}, block.keys));
  ASSIGN_OR_RETURN(const Records source, UploadRecords(stream, block.records));
  ASSIGN_OR_RETURN(TableReservation reservation,
                   table.Reserve(*this, stream, block.keys, Table::Start::kBlank));
  RETURN_IF_ERROR(
      stream.Copy({source.list, reservation.records.list, table.layout().record_bytes}));
  for (size_t i = 0; i < std::min(block.coarse_times.size(), reservation.added.size()); ++i) {
    int64_t& value = reservation.added[i].value;
    value = KeyedRows::WithCoarseTime(value, block.coarse_times[i]);
  }
  const std::vector<KeyIndex::Entry> added = reservation.added;
  table.Publish(*this, stream, reservation);
  if (!table.keyed() || table.size() == before + std::ssize(block.keys)) return stream.Finish();

  std::set<int64_t> unseen;
  for (const KeyIndex::Entry& entry : added) unseen.insert(entry.key);
  const auto is_repeat = [&](int64_t key) { return unseen.erase(key) == 0; };
  // Clients look for the words "the row of key", in order to say where it is in their source.
  return Invalid("the row of key ", *std::ranges::find_if(block.keys, is_repeat), " is repeated");
}

absl::Status TableBuilder::AddConsecutive(Stream& stream, const Block& block) {
  const Tensor& records = block.records;
  const FixedRows* const rows = table_->mutable_rows(*this).fixed();
  if (rows == nullptr || block.first < 0 || block.first > rows->size() - records.dim(0)) {
    return Invalid("the table has no ", records.dim(0), " rows from ", block.first, " on");
  }
  // Copying them as one long row is quicker.
  ASSIGN_OR_RETURN(const Records run, UploadRecords(stream, records.Reshaped({1, records.size()})));
  RETURN_IF_ERROR(stream.Copy({run.list, rows->Slice(block.first, 1), records.bytes()}));
  return stream.Finish();
}

absl::StatusOr<TablePtr> TableBuilder::Finish(int64_t max_count) && {
  const auto is_valid = [=](int64_t count) { return count >= 0 && count <= max_count; };
  if (!is_valid(state_.step) || !is_valid(state_.clock) || !is_valid(recency_.newest_stamp())) {
    return Invalid("a step or a time is not in [0, ", max_count, "]");
  }
  table_->counters().step = state_.step;
  table_->clock().StopAt(state_.clock);
  table_->change_time(*this) = state_.clock;
  // Without stamps, a table that evicts orders its rows in PrepareAlter.
  if (recency_.stamps().size() > 0) {
    recency_.Sort();
    auto recency = std::make_shared<Recency>(std::move(recency_));
    table_->retention(*this).Set(state_.spec.retention, recency);
  }
  ASSIGN_OR_RETURN(Table::Alteration settings,
                   table_->PrepareAlter(*this, state_.spec, RetentionPolicy::Order::kByAge));
  table_->Alter(*this, settings);
  return std::move(table_);
}

}  // namespace sparseops
