#include "server/tables/table_cut.h"

#include <algorithm>
#include <cstring>

#include "server/rows/keyed_rows.h"
#include "server/tables/locks.h"

namespace sparseops {

TableCut::TableCut(const WriteAccess& access, TablePtr table, Content content)
    : table_(std::move(table)),
      content_(content),
      state_(table_->State(access)),
      size_(table_->size()),
      has_stamps_(state_.spec.retention.evicts() && content == Content::kEverything),
      keys_(CutOf(KeysOf(access))),
      candidates_(CutOf(content == Content::kKeys
                            ? IndexCut::Indexes()
                            : table_->retention(access).admission().generations())) {
  table_->observers(access).push_back(this);
}

IndexCut::Indexes TableCut::KeysOf(const WriteAccess& access) const {
  if (!table_->keyed()) return {};
  const std::shared_ptr<const Recency> recency = table_->retention(access).recency();
  return {has_stamps_ ? IndexCut::Shared(recency, &recency->stamps())
                      : IndexCut::Shared(table_, &table_->mutable_rows(access).keyed()->index())};
}

IndexCut TableCut::CutOf(IndexCut::Indexes indexes) const {
  // Even on a full server, the window fits in the share of the memory limit that is left to calls.
  const MemoryBudget& memory = table_->host_memory();
  const int64_t window_bytes = std::max(memory.limit() / 64, (memory.limit() - memory.used()) / 8);
  return {std::move(indexes), table_->writer_mutex(), window_bytes};
}

TableCut::~TableCut() {
  const WriterGuard writer(*table_);
  std::erase(table_->observers(writer), static_cast<TableObserver*>(this));
  table_->host_memory().Release(charged_);
}

absl::Status TableCut::Save(const WriteAccess& access, Stream& stream,
                            std::span<const int64_t> keys) {
  if (content_ == Content::kKeys && (keys_.knows_all_keys() || !table_->keyed())) {
    return absl::OkStatus();
  }
  candidates_.BeforeChange(keys);
  Buffer<int64_t> needed = keys_.BeforeChange(keys);
  if (content_ == Content::kKeys) needed.clear();
  if (!table_->keyed()) {
    std::ranges::copy_if(keys, std::back_inserter(needed), [this](int64_t key) {
      return table_->shard().RowOf(key) >= position_ && !saved_.contains(key);
    });
  }
  constexpr int64_t kMapBytesPerKey = 32;
  saved_bytes_ += std::ssize(needed) * (table_->layout().record_bytes + kMapBytesPerKey);
  const int64_t bytes = saved_bytes_ + keys_.noted_bytes() + candidates_.noted_bytes();
  if (bytes > charged_) {
    RETURN_IF_ERROR(table_->host_memory().Reserve(bytes - charged_));
    charged_ = bytes;
  }
  if (needed.empty()) return absl::OkStatus();

  ASSIGN_OR_RETURN(const Tensor records, table_->Gather(access, stream, needed));
  saved_records_.push_back(records);
  for (int64_t i = 0; i < std::ssize(needed); ++i) {
    saved_.emplace(needed[i], RowsOf(records).Row<std::byte>(i));
  }
  return absl::OkStatus();
}

void TableCut::BeforeChange(const WriteAccess& access, Stream& stream,
                            std::span<const int64_t> keys) {
  if (!failure_.ok()) return;
  if (const absl::Status status = Save(access, stream, keys); !status.ok()) Fail(status);
}

void TableCut::GiveUp(const absl::Status& reason) {
  if (charged_ > 0) Fail(reason);
}

void TableCut::Fail(const absl::Status& reason) {
  failure_.Update(Within("keeping the rows that changed meanwhile", reason));
  saved_ = decltype(saved_)();
  saved_records_.clear();
  keys_.DropNotes();
  candidates_.DropNotes();
  table_->host_memory().Release(std::exchange(charged_, 0));
}

absl::StatusOr<TableCut::Block> TableCut::Read(int64_t count) {
  keys_.Prepare();
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, table_->device().Lease());
  const WriterGuard writer(*table_);
  RETURN_IF_ERROR(failure_);
  Block block;
  for (const IndexCut::Entry& entry : keys_.Read(count)) {
    block.keys.push_back(entry.key);
    if (has_stamps_) block.stamps.push_back(entry.value);
  }
  for (; !table_->keyed() && position_ < size_ && std::ssize(block.keys) < count; ++position_) {
    block.keys.push_back(table_->shard().KeyAt(position_));
  }
  if (content_ == Content::kKeys) return block;

  ASSIGN_OR_RETURN(block.records, table_->Gather(writer, *stream, block.keys));
  const Strided records = RowsOf(block.records);
  for (int64_t i = 0; i < std::ssize(block.keys) && !saved_.empty(); ++i) {
    if (const auto saved = saved_.extract(block.keys[i])) {
      std::memcpy(records.Row<void>(i), saved.mapped(), records.stride);
    }
  }
  return block;
}

absl::StatusOr<Buffer<Admission::Candidate>> TableCut::ReadCandidates(int64_t count) {
  candidates_.Prepare();
  const WriterGuard writer(*table_);
  RETURN_IF_ERROR(failure_);
  return candidates_.Read(count);
}

}  // namespace sparseops
