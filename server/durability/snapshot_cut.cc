#include "server/durability/snapshot_cut.h"

#include <algorithm>

#include "server/rows/fixed_rows.h"
#include "server/rows/keyed_rows.h"
#include "server/tables/locks.h"

namespace sparseops {
namespace {

// A part is small enough that neither a writer nor a lookup on the same core waits long for it.
constexpr int64_t kPartBytes = 256 << 10;
constexpr int64_t kSetBytesPerKey = 16;

}  // namespace

SnapshotCut::SnapshotCut(TablePtr table, std::atomic<int64_t>& held_bytes)
    : table_(std::move(table)), held_bytes_(held_bytes) {
  const WriterGuard writer(*table_);
  if (table_->keyed()) index_ = &table_->mutable_rows(writer).keyed()->index();
  const IndexCut::Indexes generations = table_->retention(writer).admission().generations();
  candidates_.emplace(generations, table_->writer_mutex(), table_->host_memory().limit() / 64);
  for (const auto& generation : generations)
    candidate_capacities_.push_back(generation->capacity());
  header_ = {.name = table_->name(),
             .device = table_->history().device,
             .spec = stored::FromTableSpec(*table_->spec()),
             .sequence = table_->history().sequence,
             .size = table_->size(),
             .index_capacity = index_ ? index_->capacity() : 0,
             .step = table_->step(),
             .clock = table_->clock().Now(),
             .evictions = table_->counters().evictions,
             .origin = table_->origin(),
             .candidate_count = candidates_->size(),
             .candidate_capacities = candidate_capacities_};
  recency_ = table_->retention(writer).recency();
  rows_per_part_ = kPartBytes / (table_->layout().record_bytes + sizeof(int64_t)) + 1;
  parts_ = std::max(header_.size, header_.index_capacity) / rows_per_part_ + 1;
  if (table_->keyed()) early_keys_.resize(parts_);
  table_->observers(writer).push_back(this);
}

SnapshotCut::~SnapshotCut() {
  const WriterGuard writer(*table_);
  std::erase(table_->observers(writer), static_cast<TableObserver*>(this));
  held_bytes_ -= held_;
}

void SnapshotCut::Recount() {
  const int64_t noted_bytes = candidates_ ? candidates_->noted_bytes() : 0;
  const int64_t held = noted_bytes + early_key_count_ * kSetBytesPerKey + queued_bytes_;
  held_bytes_ += held - std::exchange(held_, held);
}

bool SnapshotCut::TakeEarly(int64_t key) {
  if (table_->keyed()) {
    const int64_t part = index_->PartOf(key, parts_);
    return part >= next_part_ && early_keys_[part].insert(key).second;
  }
  if (early_rows_.empty()) early_rows_.resize(header_.size);
  const int64_t row = table_->shard().RowOf(key);
  if (row < next_part_ * rows_per_part_ || early_rows_[row]) return false;
  return early_rows_[row] = true;
}

void SnapshotCut::BeforeChange(const WriteAccess& access, Stream& stream,
                               std::span<const int64_t> keys) {
  if (candidates_) candidates_->BeforeChange(keys);
  Buffer<int64_t> early;
  for (const int64_t key : keys) {
    if (TakeEarly(key)) early.push_back(key);
  }
  if (table_->keyed()) early_key_count_ += std::ssize(early);
  failure_.Update(Queue(access, stream, early));
  Recount();
}

absl::Status SnapshotCut::Queue(const WriteAccess& access, Stream& stream,
                                std::span<const int64_t> keys) {
  Block block;
  if (table_->keyed()) {
    Buffer<int64_t> values(keys.size());
    index_->Find(keys, values);
    for (size_t i = 0; i < keys.size(); ++i) {
      if (values[i] == 0) continue;
      block.keys.push_back(keys[i]);
      block.coarse_times.push_back(KeyedRows::CoarseTimeIn(values[i]));
    }
  } else {
    block.keys.assign(keys.begin(), keys.end());
  }
  if (block.keys.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(block.records, table_->Gather(access, stream, block.keys));
  if (recency_) {
    block.stamps.resize(block.keys.size());
    recency_->stamps().Find(block.keys, block.stamps);
  }
  queued_bytes_ += block.records.bytes() + 2 * std::ssize(block.keys) * SizeOf(DType::kInt64);
  queued_.push_back(std::move(block));
  return absl::OkStatus();
}

absl::Status SnapshotCut::ReadPart(const WriteAccess& access, Stream& stream, int64_t part) {
  Buffer<int64_t> keys;
  if (table_->keyed()) {
    const HashSet<int64_t> early = std::move(early_keys_[part]);
    early_key_count_ -= std::ssize(early);
    for (const KeyIndex::Entry& entry : index_->Entries(part, parts_)) {
      if (!early.contains(entry.key)) keys.push_back(entry.key);
    }
    return Queue(access, stream, keys);
  }
  const int64_t first = part * rows_per_part_;
  const int64_t count = std::min(rows_per_part_, header_.size - first);
  if (!early_rows_.empty()) {
    for (int64_t row = first; row < first + count; ++row) {
      if (!early_rows_[row]) keys.push_back(table_->shard().KeyAt(row));
    }
    if (std::ssize(keys) < count) return Queue(access, stream, keys);
  }
  if (count == 0) return absl::OkStatus();
  // Copying them as one long row is quicker.
  const int64_t bytes = table_->layout().record_bytes;
  const RowList run = table_->mutable_rows(access).fixed()->Slice(first, 1);
  ASSIGN_OR_RETURN(const Tensor records, DownloadRecords(stream, run, count * bytes));
  queued_.push_back({.first = first, .records = records.Reshaped({count, bytes})});
  return absl::OkStatus();
}

absl::StatusOr<std::vector<SnapshotCut::Block>> SnapshotCut::Next() {
  if (candidates_) candidates_->Prepare();
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, table_->device().Lease());
  const WriterGuard writer(*table_);
  RETURN_IF_ERROR(failure_);
  if (candidates_) {
    Block block = {.candidates = candidates_->Read(kPartBytes / sizeof(Admission::Candidate))};
    if (block.candidates.empty()) {
      candidates_.reset();
    } else {
      queued_.push_back(std::move(block));
    }
  }
  if (!candidates_) RETURN_IF_ERROR(ReadPart(writer, *stream, next_part_++));
  queued_bytes_ = 0;
  Recount();
  return std::exchange(queued_, {});
}

}  // namespace sparseops
