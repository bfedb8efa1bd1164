#include "server/tables/index_cut.h"

#include <algorithm>
#include <mutex>
#include <optional>

namespace sparseops {
namespace {

// A part is small enough that a writer does not wait long for it.
constexpr int64_t kKeysPerPart = 16 << 10;
constexpr int64_t kMinWindow = 1024;

}  // namespace

IndexCut::IndexCut(Indexes indexes, InterruptibleMutex& lock, int64_t window_bytes)
    : indexes_(std::move(indexes)), lock_(lock) {
  for (const auto& index : indexes_) size_ += index->size();
  left_ = size_;
  window_size_ = std::min(size_, window_bytes / int64_t{sizeof(int64_t)}) + kMinWindow;
}

Buffer<IndexCut::Entry> IndexCut::Find(std::span<const int64_t> keys) const {
  Buffer<Entry> entries(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) entries[i] = {keys[i], 0, 0};
  Buffer<int64_t> values(keys.size());
  for (int64_t index = 0; index < std::ssize(indexes_); ++index) {
    indexes_[index]->Find(keys, values);
    for (size_t i = 0; i < keys.size(); ++i) {
      if (values[i] != 0) entries[i] = {keys[i], values[i], index};
    }
  }
  return entries;
}

Buffer<int64_t> IndexCut::BeforeChange(std::span<const int64_t> keys) {
  Buffer<int64_t> unread;
  if (left_ == 0) return unread;
  std::ranges::copy_if(keys, std::back_inserter(unread),
                       [this](int64_t key) { return key >= next_key_; });
  const Buffer<Entry> entries = Find(unread);
  unread.clear();
  for (const auto& [key, value, index] : entries) {
    if (knows_all_keys_ && !std::ranges::binary_search(window_, key)) continue;
    if (notes_.try_emplace(key, Note{value, index}).second && value != 0) unread.push_back(key);
  }
  return unread;
}

void IndexCut::Prepare() {
  if (left_ == 0 || position_ < window_.size()) return;
  // This needs no lock, because BeforeChange reads the window only once it has all the keys.
  window_.clear();
  window_.reserve(window_size_);
  position_ = 0;
  std::optional<int64_t> bound;  // The keys from here on are left for a later window.
  const auto add = [&](int64_t key) {
    if (window_.size() == window_size_) {
      const auto cut = window_.begin() + std::ssize(window_) / 4 * 3;
      std::ranges::nth_element(window_, cut);
      bound = *cut;
      window_.erase(cut, window_.end());
    }
    if (!bound || key < *bound) window_.push_back(key);
  };
  const auto is_wanted = [&](int64_t key) { return key >= next_key_ && (!bound || key < *bound); };

  for (const auto& index : indexes_) {
    const int64_t parts = size_ / kKeysPerPart + 1;
    for (int64_t part = 0; part < parts; ++part) {
      const std::lock_guard lock(lock_);
      for (const KeyIndex::Entry& entry : index->Entries(part, parts)) {
        if (is_wanted(entry.key) && !notes_.contains(entry.key)) add(entry.key);
      }
    }
  }
  {
    const std::lock_guard lock(lock_);
    for (const auto& [key, note] : notes_) {
      if (note.value != 0 && is_wanted(key)) add(key);
    }
  }
  // A key that changed after its part was read has been added twice.
  std::ranges::sort(window_);
  window_.erase(std::unique(window_.begin(), window_.end()), window_.end());
  const std::lock_guard lock(lock_);
  knows_all_keys_ = !bound;
}

Buffer<IndexCut::Entry> IndexCut::Read(int64_t count) {
  const auto keys =
      std::span(window_).subspan(position_, std::min<size_t>(count, window_.size() - position_));
  if (keys.empty()) return {};
  position_ += keys.size();
  left_ -= std::ssize(keys);
  if (left_ > 0) next_key_ = keys.back() + 1;
  Buffer<Entry> entries = Find(keys);
  for (size_t i = 0; i < entries.size() && !notes_.empty(); ++i) {
    if (const auto note = notes_.extract(keys[i])) {
      entries[i] = {keys[i], note.mapped().value, note.mapped().index};
    }
  }
  if (left_ == 0) {
    window_ = Buffer<int64_t>();
    position_ = 0;
    DropNotes();
  }
  return entries;
}

}  // namespace sparseops
