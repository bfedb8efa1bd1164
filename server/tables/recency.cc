#include "server/tables/recency.h"

#include <algorithm>
#include <utility>

#include "kernels/base/status.h"

namespace sparseops {

absl::Status Recency::Add(std::span<const int64_t> keys, std::span<const int64_t> stamps,
                          MemoryBudget& budget) {
  if (stamps.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(Reserve(std::ssize(keys), budget));
  for (size_t i = 0; i < keys.size(); ++i) {
    if (stamps[i] < 0) return Invalid("key ", keys[i], " changed at a negative time");
    queue_[tail_++] = {keys[i], std::max<int64_t>(stamps[i], 1)};
    last_stamp_ = std::max(last_stamp_, stamps[i]);
  }
  stamps_.Assign(queue_.subspan(tail_ - keys.size(), keys.size()));
  return absl::OkStatus();
}

void Recency::Sort(std::optional<int64_t> restart) {
  const std::span<Entry> entries = queue_.first(std::exchange(tail_, 0));
  std::ranges::sort(entries, {}, [](Entry entry) { return std::pair(entry.value, entry.key); });
  last_stamp_ = 0;
  for (const auto [key, stamp] : entries) Append({key, restart.value_or(stamp)});
  constexpr size_t kBatch = 16 << 10;  // Assign takes scratch memory for each entry.
  for (size_t first = 0; first < entries.size(); first += kBatch) {
    stamps_.Assign(entries.subspan(first, std::min(kBatch, entries.size() - first)));
  }
}

template <typename Fn>
void Recency::ForEachCurrent(Fn fn) const {
  constexpr size_t kBatch = 256;
  int64_t keys[kBatch];
  int64_t stamps[kBatch];
  for (size_t first = head_; first < tail_; first += kBatch) {
    const size_t count = std::min(kBatch, tail_ - first);
    for (size_t i = 0; i < count; ++i) keys[i] = queue_[first + i].key;
    stamps_.Find({keys, count}, {stamps, count});
    for (size_t i = 0; i < count; ++i) {
      if (stamps[i] == queue_[first + i].value && !fn(first + i)) return;
    }
  }
}

absl::Status Recency::Reserve(int64_t count, MemoryBudget& budget) {
  RETURN_IF_ERROR(stamps_.Reserve(count, budget));
  if (tail_ + count <= queue_.size()) return absl::OkStatus();

  // The queue is twice the size of its current entries, so each entry is moved about once.
  const size_t capacity = std::max<size_t>(2 * (stamps_.size() + count), 256);
  Memory memory = memory_;
  std::span<Entry> queue = queue_;
  if (capacity > queue_.size() + queue_.size() / 4) {
    ASSIGN_OR_RETURN(memory, MapPages(static_cast<int64_t>(capacity * sizeof(Entry)), budget));
    queue = {static_cast<Entry*>(memory.get()), capacity};
  }
  size_t size = 0;
  ForEachCurrent([&](size_t position) {
    queue[size++] = queue_[position];
    return true;
  });
  memory_ = std::move(memory);
  queue_ = queue;
  head_ = 0;
  tail_ = size;
  return absl::OkStatus();
}

void Recency::Append(Entry entry) {
  last_stamp_ = std::max(last_stamp_ + 1, entry.value);
  queue_[tail_++] = {entry.key, last_stamp_};
}

void Recency::Touch(std::span<const int64_t> keys, int64_t now) {
  for (const int64_t key : keys) Append({key, now});
  stamps_.Assign(queue_.subspan(tail_ - keys.size(), keys.size()));
}

Buffer<int64_t> Recency::Oldest(int64_t at_least, int64_t at_most, int64_t time) {
  Buffer<int64_t> keys;
  size_t first_current = tail_;
  ForEachCurrent([&](size_t position) {
    first_current = std::min(first_current, position);
    const int64_t found = std::ssize(keys);
    if (found >= at_most || (found >= at_least && queue_[position].value >= time)) return false;
    keys.push_back(queue_[position].key);
    return true;
  });
  head_ = first_current;
  return keys;
}

}  // namespace sparseops
