#include "server/tables/snapshot_cut.h"
#include "kernels/base/hash_map.h"

#include <algorithm>

#include "server/rows/row_entry.h"

namespace sparseops {
namespace {

// Small enough that neither a writer nor a lookup on the same core waits long for one part.
constexpr int64_t kPartBytes = 256 << 10;
constexpr int64_t kSetBytesPerKey = 16;

}  // namespace

SnapshotCut::SnapshotCut(TablePtr table, std::atomic<int64_t>& held_bytes)
    : table_(std::move(table)), held_bytes_(held_bytes) {
  const std::lock_guard lock(table_->writer_lock_);
  summary_ = {table_->State(), table_->history().sequence, table_->size(), table_->index_.room(),
              table_->counters().evictions};
  const IndexCut::Indexes generations = table_->admission_.generations();
  candidates_.emplace(generations, table_->writer_lock_, table_->host_memory().limit() / 64);
  summary_.candidates = candidates_->size();
  for (const auto& generation : generations) summary_.candidate_rooms.push_back(generation->room());
  recency_ = table_->recency_;
  rows_per_part_ = kPartBytes / (table_->layout().record_bytes + sizeof(int64_t)) + 1;
  parts_ = std::max(summary_.size, summary_.index_room) / rows_per_part_ + 1;
  if (table_->keyed()) early_keys_.resize(parts_);
  table_->observers_.push_back(this);
}

SnapshotCut::~SnapshotCut() {
  const std::lock_guard lock(table_->writer_lock_);
  std::erase(table_->observers_, static_cast<Observer*>(this));
  Hold(-held_);
}

void SnapshotCut::Hold(int64_t bytes) {
  held_ += bytes;
  held_bytes_ += bytes;
}

bool SnapshotCut::TakeEarly(int64_t key) {
  if (table_->keyed()) {
    const int64_t part = table_->index_.PartOf(key, parts_);
    return part >= next_part_ && early_keys_[part].insert(key).second;
  }
  if (early_rows_.empty()) early_rows_.resize(summary_.size);
  const int64_t row = table_->shard().RowOf(key);
  if (row < next_part_ * rows_per_part_ || early_rows_[row]) return false;
  return early_rows_[row] = true;
}

void SnapshotCut::BeforeChange(Stream& stream, std::span<const int64_t> keys) {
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
    table_->index_.Find(early, addresses);
    size_t kept = 0;
    for (size_t i = 0; i < early.size(); ++i) {
      if (addresses[i] != 0) early[kept++] = early[i];
    }
    early.resize(kept);
  }
  failure_.Update(Queue(stream, std::move(early)));
}

absl::Status SnapshotCut::Queue(Stream& stream, Buffer<int64_t> keys) {
  if (keys.empty()) return absl::OkStatus();
  Block block = {.keys = std::move(keys)};
  ASSIGN_OR_RETURN(block.records, table_->Gather(stream, block.keys));
  if (table_->keyed()) {
    Buffer<int64_t> entries(block.keys.size());
    table_->index_.Find(block.keys, entries);
    block.coarse_times.resize(entries.size());
    std::ranges::transform(entries, block.coarse_times.begin(), CoarseTimeIn);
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

absl::Status SnapshotCut::ReadPart(Stream& stream, int64_t part) {
  Buffer<int64_t> keys;
  if (table_->keyed()) {
    const HashSet<int64_t> early = std::move(early_keys_[part]);
    Hold(-std::ssize(early) * kSetBytesPerKey);
    for (const KeyIndex::Entry& entry : table_->index_.Entries(part, parts_)) {
      if (!early.contains(entry.key)) keys.push_back(entry.key);
    }
    return Queue(stream, std::move(keys));
  }
  const int64_t first = part * rows_per_part_;
  const int64_t count = std::min(rows_per_part_, summary_.size - first);
  if (!early_rows_.empty()) {
    for (int64_t row = first; row < first + count; ++row) {
      if (!early_rows_[row]) keys.push_back(table_->shard().KeyAt(row));
    }
    if (std::ssize(keys) < count) return Queue(stream, std::move(keys));
  }
  if (count == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(Tensor records, table_->Gather(stream, first, count));
  queued_.push_back({.first = first, .records = std::move(records)});
  return absl::OkStatus();
}

absl::StatusOr<std::vector<SnapshotCut::Block>> SnapshotCut::Next() {
  if (candidates_) candidates_->Prepare();
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, table_->device().Lease());
  const std::lock_guard lock(table_->writer_lock_);
  RETURN_IF_ERROR(failure_);
  if (candidates_) ReadCandidates();
  if (!candidates_) RETURN_IF_ERROR(ReadPart(*stream, next_part_++));
  Hold(-std::exchange(queued_bytes_, 0));
  return std::exchange(queued_, {});
}

}  // namespace sparseops
