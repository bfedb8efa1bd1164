#include "server/tables/cut.h"

#include <algorithm>
#include <cstring>

namespace sparseops {

absl::StatusOr<std::unique_ptr<TableCut>> TableCut::Take(const TablePtr& table, Content content) {
  const int64_t list_bytes = table->keyed() ? table->size() * int64_t{sizeof(KeyIndex::Entry)} : 0;
  RETURN_IF_ERROR(table->resources_.host_memory.Reserve(list_bytes));
  std::unique_ptr<TableCut> cut(new TableCut(table, content));
  cut->charged_ = list_bytes;
  cut->state_ = table->State();
  cut->size_ = table->size();
  cut->has_stamps_ = table->recency_ && content == Content::kEverything;
  cut->entries_ = (cut->has_stamps_ ? table->recency_->stamps() : table->index_).Entries();
  if (content == Content::kEverything) table->observers_.push_back(cut.get());
  return cut;
}

TableCut::~TableCut() {
  const std::lock_guard lock(table_->writer_lock_);
  std::erase(table_->observers_, static_cast<Observer*>(this));
  table_->resources_.host_memory.Release(charged_);
}

bool TableCut::IsUnread(int64_t key) const {
  if (!table_->keyed()) return table_->shard().RowOf(key) >= position_;
  return !sorted_ || std::ranges::binary_search(std::span(entries_).subspan(position_), key, {},
                                                &KeyIndex::Entry::key);
}

absl::Status TableCut::Save(Stream& stream, std::span<const int64_t> keys) {
  Buffer<int64_t> needed;
  for (const int64_t key : keys) {
    if (!saved_.contains(key) && IsUnread(key)) needed.push_back(key);
  }
  if (needed.empty()) return absl::OkStatus();
  constexpr int64_t kMapBytesPerKey = 32;
  const int64_t bytes = std::ssize(needed) * (table_->layout().record_bytes + kMapBytesPerKey);
  RETURN_IF_ERROR(table_->resources_.host_memory.Reserve(bytes));
  charged_ += bytes;
  ASSIGN_OR_RETURN(const Tensor records, table_->Gather(stream, needed));
  saved_records_.push_back(records);
  for (int64_t i = 0; i < std::ssize(needed); ++i) {
    saved_.emplace(needed[i], RowsOf(records).Row<std::byte>(i));
  }
  return absl::OkStatus();
}

void TableCut::BeforeChange(Stream& stream, std::span<const int64_t> keys) {
  if (!failure_.ok()) return;
  if (const absl::Status status = Save(stream, keys); !status.ok()) GiveUp(status);
}

void TableCut::GiveUp(const absl::Status& reason) {
  failure_.Update(Within("keeping the rows that changed meanwhile", reason));
  saved_ = {};
  saved_records_.clear();
  table_->resources_.host_memory.Release(std::exchange(charged_, 0));
}

absl::StatusOr<TableCut::Block> TableCut::Read(int64_t count) {
  if (!sorted_) {
    // Writers leave the list alone until it is marked as sorted.
    std::ranges::sort(entries_, {}, &KeyIndex::Entry::key);
    std::ranges::sort(state_.candidates, {}, &Admission::Candidate::key);
  }
  Block block;
  for (int64_t i = position_; i < std::min(position_ + count, size_); ++i) {
    block.keys.push_back(table_->keyed() ? entries_[i].key : table_->shard().KeyAt(i));
    if (has_stamps_) block.stamps.push_back(entries_[i].value);
  }

  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, table_->device().Lease());
  const std::lock_guard lock(table_->writer_lock_);
  RETURN_IF_ERROR(failure_);
  sorted_ = true;
  position_ += std::ssize(block.keys);
  if (content_ == Content::kKeys) return block;
  ASSIGN_OR_RETURN(block.records, table_->Gather(*stream, block.keys));
  const Strided records = RowsOf(block.records);
  for (int64_t i = 0; i < std::ssize(block.keys) && !saved_.empty(); ++i) {
    if (const auto saved = saved_.extract(block.keys[i])) {
      std::memcpy(records.Row<void>(i), saved.mapped(), records.stride);
    }
  }
  return block;
}

}  // namespace sparseops
