#include "server/tables/key_index.h"

#include <algorithm>

namespace sparseops {
namespace {

constexpr size_t kAhead = 16;

}  // namespace

template <typename KeyOf, typename Fn>
void KeyIndex::ForEachSlot(size_t count, KeyOf key_of, Fn fn) const {
  size_t homes[kAhead];
  for (size_t i = 0; i < count + kAhead; ++i) {
    size_t& home = homes[i % kAhead];
    if (i >= kAhead) fn(i - kAhead, Probe(key_of(i - kAhead), home));
    if (i >= count) continue;
    home = Home(key_of(i));
    __builtin_prefetch(entries_.data() + home);
    __builtin_prefetch(entries_.data() + home + 4);
  }
}

int64_t KeyIndex::Find(std::span<const int64_t> keys, std::span<int64_t> values) const {
  if (size_ == 0) {
    std::ranges::fill(values, 0);
    return std::ssize(keys);
  }
  int64_t missing = 0;
  ForEachSlot(
      keys.size(), [&](size_t i) { return keys[i]; },
      [&](size_t i, size_t slot) {
        values[i] = entries_[slot].value;
        missing += values[i] == 0;
      });
  return missing;
}

absl::StatusOr<KeyIndex> KeyIndex::WithRoomFor(int64_t more, MemoryBudget& budget) const {
  // Between 4/7 and 3/4 full, the index takes at most 28 bytes a key.
  const int64_t slots = std::max<int64_t>((size_ + more) * 7 / 4, 256);
  KeyIndex larger;
  larger.hash_ = hash_;  // keeps the order, so the copy reads and writes sequentially
  ASSIGN_OR_RETURN(larger.memory_, MapPages(slots * static_cast<int64_t>(sizeof(Entry)), budget));
  larger.entries_ = {static_cast<Entry*>(larger.memory_.get()), static_cast<size_t>(slots)};
  larger.size_ = size_;
  for (const Entry& entry : entries_) {
    if (entry.value != 0) larger.entries_[larger.Probe(entry.key, larger.Home(entry.key))] = entry;
  }
  return larger;
}

absl::Status KeyIndex::Reserve(int64_t more, MemoryBudget& budget) {
  if (HasRoomFor(more)) return absl::OkStatus();
  ASSIGN_OR_RETURN(*this, WithRoomFor(more, budget));
  return absl::OkStatus();
}

Buffer<KeyIndex::Entry> KeyIndex::Entries() const {
  Buffer<Entry> entries;
  entries.reserve(size_);
  std::ranges::copy_if(entries_, std::back_inserter(entries), &Entry::value);
  return entries;
}

Buffer<KeyIndex::Entry> KeyIndex::Entries(int64_t part, int64_t parts) const {
  // Homes are in the order of the parts, and a key lies between its home and the next free slot.
  const size_t slots = entries_.size();
  const auto first = static_cast<size_t>(__uint128_t{slots} * part / parts);
  const auto last = static_cast<size_t>(__uint128_t{slots} * (part + 1) / parts);
  Buffer<Entry> entries;
  for (size_t i = first, slot = first; i < first + slots; ++i, slot = Next(slot)) {
    const Entry& entry = entries_[slot];
    if (entry.value == 0 && i >= last) break;
    if (entry.value != 0 && PartOf(entry.key, parts) == part) entries.push_back(entry);
  }
  return entries;
}

Buffer<size_t> KeyIndex::Locate(std::span<const Entry> entries) const {
  Buffer<size_t> slots(entries.size());
  ForEachSlot(
      entries.size(), [&](size_t i) { return entries[i].key; },
      [&](size_t i, size_t slot) { slots[i] = slot; });
  return slots;
}

void KeyIndex::Assign(std::span<const Entry> entries, std::span<const size_t> located) {
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i + kAhead < entries.size()) __builtin_prefetch(&entries_[located[i + kAhead]]);
    // An earlier one of the entries may have taken the slot.
    Entry& entry = entries_[Probe(entries[i].key, located[i])];
    size_ += entry.value == 0;
    entry = entries[i];
  }
}

int64_t KeyIndex::Erase(int64_t key) {
  if (size_ == 0) return 0;
  size_t hole = Probe(key, Home(key));
  const int64_t value = entries_[hole].value;
  if (value == 0) return 0;
  // Later entries move back into the hole, so there are no tombstones to slow probes down.
  const auto distance = [this](size_t from, size_t to) {
    return to >= from ? to - from : to + entries_.size() - from;
  };
  for (size_t slot = Next(hole); entries_[slot].value != 0; slot = Next(slot)) {
    if (distance(Home(entries_[slot].key), slot) >= distance(hole, slot)) {
      entries_[hole] = entries_[slot];
      hole = slot;
    }
  }
  entries_[hole] = {};
  --size_;
  return value;
}

}  // namespace sparseops
