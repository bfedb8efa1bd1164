#include "server/tables/key_index.h"

#include <algorithm>

namespace sparseops {
namespace {

constexpr size_t kAhead = 24;

}  // namespace

int64_t KeyIndex::Find(std::span<const int64_t> keys, std::span<int64_t> addresses) const {
  if (size_ == 0) {
    std::ranges::fill(addresses, 0);
    return std::ssize(keys);
  }
  // Until its turn comes, an element of `addresses` holds the key's home slot.
  int64_t missing = 0;
  for (size_t i = 0; i < keys.size() + kAhead; ++i) {
    if (i < keys.size()) {
      const size_t home = Home(keys[i]);
      addresses[i] = static_cast<int64_t>(home);
      __builtin_prefetch(entries_.data() + home);
      __builtin_prefetch(entries_.data() + home + 2);
    }
    if (i >= kAhead) {
      int64_t& address = addresses[i - kAhead];
      address = entries_[Probe(keys[i - kAhead], address)].address;
      missing += address == 0;
    }
  }
  return missing;
}

absl::StatusOr<KeyIndex> KeyIndex::WithRoomFor(int64_t more, MemoryBudget& budget) const {
  // Between 8/15 and 3/4 full, the index takes at most 30 bytes a key.
  const int64_t slots = std::max<int64_t>((size_ + more) * 15 / 8, 256);
  KeyIndex larger;
  larger.hash_ = hash_;  // keeps the order, so the copy reads and writes sequentially
  ASSIGN_OR_RETURN(larger.memory_, MapPages(slots * static_cast<int64_t>(sizeof(Entry)), budget));
  larger.entries_ = {static_cast<Entry*>(larger.memory_.get()), static_cast<size_t>(slots)};
  larger.size_ = size_;
  for (const Entry& entry : entries_) {
    if (entry.address != 0)
      larger.entries_[larger.Probe(entry.key, larger.Home(entry.key))] = entry;
  }
  return larger;
}

void KeyIndex::Insert(std::span<const Entry> entries) {
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i + kAhead < entries.size()) __builtin_prefetch(&entries_[Home(entries[i + kAhead].key)]);
    entries_[Probe(entries[i].key, Home(entries[i].key))] = entries[i];
  }
  size_ += std::ssize(entries);
}

int64_t KeyIndex::Erase(int64_t key) {
  if (size_ == 0) return 0;
  size_t hole = Probe(key, Home(key));
  const int64_t address = entries_[hole].address;
  if (address == 0) return 0;
  // Later entries move back into the hole, so there are no tombstones to slow probes down.
  const auto distance = [this](size_t from, size_t to) {
    return to >= from ? to - from : to + entries_.size() - from;
  };
  for (size_t slot = Next(hole); entries_[slot].address != 0; slot = Next(slot)) {
    if (distance(Home(entries_[slot].key), slot) >= distance(hole, slot)) {
      entries_[hole] = entries_[slot];
      hole = slot;
    }
  }
  entries_[hole] = {};
  --size_;
  return address;
}

}  // namespace sparseops
