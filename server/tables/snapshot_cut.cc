#include "server/tables/snapshot_cut.h"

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
  summary_ = {table_->State(writer), table_->history().sequence, table_->size(),
              index_ ? index_->capacity() : 0, table_->counters().evictions};
  const IndexCut::Indexes generations = table_->retention(writer).admission().generations();
  candidates_.emplace(generations, table_->writer_mutex(), table_->host_memory().limit() / 64);
  summary_.candidates = candidates_->size();
  for (const auto& generation : generations) {
    summary_.candidate_capacities.push_back(generation->capacity());
  }
  recency_ = table_->retention(writer).recency();
  rows_per_part_ = kPartBytes / (table_->layout().record_bytes + sizeof(int64_t)) + 1;
  parts_ = std::max(summary_.size, summary_.index_capacity) / rows_per_part_ + 1;
  if (table_->keyed()) early_keys_.resize(parts_);
  table_->observers(writer).push_back(this);
}

SnapshotCut::~SnapshotCut() {
  const WriterGuard writer(*table_);
  std::erase(table_->observers(writer), static_cast<TableObserver*>(this));
  Hold(-held_);
}

void SnapshotCut::Hold(int64_t bytes) {
  held_ += bytes;
  held_bytes_ += bytes;
}

bool SnapshotCut::TakeEarly(int64_t key) {
  if (table_->keyed()) {
    const int64_t part = index_->PartOf(key, parts_);
    return part >= next_part_ && early_keys_[part].insert(key).second;
  }
  if (early_rows_.empty()) early_rows_.resize(summary_.size);
  const int64_t row = table_->shard().RowOf(key);
  if (row < next_part_ * rows_per_part_ || early_rows_[row]) return false;
  return early_rows_[row] = true;
}

void SnapshotCut::BeforeChange(const WriteAccess& access, Stream& stream,
                               std::span<const int64_t> keys) {
  if (candidates_) {
    const int64_t before = candidates_->noted_bytes();
    candidates_->BeforeChange(keys);
    Hold(candidates_->noted_bytes() - before);
  }
  Buffer<int64_t> early;
  for (const int64_t key : keys) {
    if (TakeEarly(key)) early.push_back(key);
  }
  if (table_->keyed()) {
    Hold(std::ssize(early) * kSetBytesPerKey);
    Buffer<int64_t> addresses(early.size());
    index_->Find(early, addresses);
    size_t kept = 0;
    for (size_t i = 0; i < early.size(); ++i) {
      if (addresses[i] != 0) early[kept++] = early[i];
    }
    early.resize(kept);
  }
  failure_.Update(Queue(access, stream, std::move(early)));
}

absl::Status SnapshotCut::Queue(const WriteAccess& access, Stream& stream, Buffer<int64_t> keys) {
  if (keys.empty()) return absl::OkStatus();
  Block block = {.keys = std::move(keys)};
  ASSIGN_OR_RETURN(block.records, table_->Gather(access, stream, block.keys));
  if (table_->keyed()) {
    Buffer<int64_t> entries(block.keys.size());
    index_->Find(block.keys, entries);
    block.coarse_times.resize(entries.size());
    std::ranges::transform(entries, block.coarse_times.begin(), KeyedRows::CoarseTimeIn);
  }
  if (recency_) {
    block.stamps.resize(block.keys.size());
    recency_->stamps().Find(block.keys, block.stamps);
  }
  const int64_t bytes = block.records.bytes() + 2 * sizeof(int64_t) * block.keys.size();
  queued_bytes_ += bytes;
  Hold(bytes);
  queued_.push_back(std::move(block));
  return absl::OkStatus();
}

void SnapshotCut::ReadCandidates() {
  const int64_t before = candidates_->noted_bytes();
  Block block = {.candidates = candidates_->Read(kPartBytes / sizeof(Admission::Candidate))};
  Hold(candidates_->noted_bytes() - before);
  if (block.candidates.empty()) return candidates_.reset();
  queued_.push_back(std::move(block));
}

absl::Status SnapshotCut::ReadPart(const WriteAccess& access, Stream& stream, int64_t part) {
  Buffer<int64_t> keys;
  if (table_->keyed()) {
    const HashSet<int64_t> early = std::move(early_keys_[part]);
    Hold(-std::ssize(early) * kSetBytesPerKey);
    for (const KeyIndex::Entry& entry : index_->Entries(part, parts_)) {
      if (!early.contains(entry.key)) keys.push_back(entry.key);
    }
    return Queue(access, stream, std::move(keys));
  }
  const int64_t first = part * rows_per_part_;
  const int64_t count = std::min(rows_per_part_, summary_.size - first);
  if (!early_rows_.empty()) {
    for (int64_t row = first; row < first + count; ++row) {
      if (!early_rows_[row]) keys.push_back(table_->shard().KeyAt(row));
    }
    if (std::ssize(keys) < count) return Queue(access, stream, std::move(keys));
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
  if (candidates_) ReadCandidates();
  if (!candidates_) RETURN_IF_ERROR(ReadPart(writer, *stream, next_part_++));
  Hold(-std::exchange(queued_bytes_, 0));
  return std::exchange(queued_, {});
}

}  // namespace sparseops
