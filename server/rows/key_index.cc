#include "server/rows/key_index.h"

#include <algorithm>
#include <array>
#include <utility>

namespace sparseops {
namespace {

constexpr size_t kAhead = 32;

// Without a branch. It goes backwards, since the free slots at the end have the key 0.
inline int64_t ValueIn(std::span<const KeyIndex::Entry> line, int64_t key) {
  int64_t found = 0;
#pragma GCC unroll 4
  for (size_t i = line.size(); i-- > 0;) {
    int64_t value = line[i].value;
    asm("" : "+r"(value));  // or the compiler would branch around the load
    found = __builtin_expect_with_probability(line[i].key == key, 1, 0.5) ? value : found;
  }
  return found;
}

}  // namespace

void KeyIndex::Prefetch(std::span<const int64_t> keys) const {
  if (size_ == 0) return;
  for (const int64_t key : keys.first(std::min(keys.size(), kAhead / 2))) {
    const Entry* home = &entries_[Home(key)];
    __builtin_prefetch(home);
    __builtin_prefetch(home + kLine);
  }
}

// Where a key lies is unpredictable, and a mispredicted branch would hold up the prefetches. So a
// whole line is searched without one, and a key that may lie further on is put off until later.
int64_t KeyIndex::Find(std::span<const int64_t> keys, std::span<int64_t> values) const {
  if (size_ == 0) {
    std::ranges::fill(values, 0);
    return std::ssize(keys);
  }
  struct Search {
    size_t position;  // in `keys`
    const Entry* line;
  };
  std::array<Search, 256> put_off;
  size_t waiting = 0;
  const auto search = [&](size_t position, const Entry* line) __attribute__((always_inline)) {
    const int64_t key = keys[position];
    const bool full = line[kLine - 1].value != 0;
    const int64_t value = ValueIn({line, kLine}, key);
    values[position] = value;
    const size_t goes_on = full & (value == 0);
    put_off[waiting] = {position, line + goes_on * kLine};
    __builtin_prefetch(put_off[waiting].line);
    waiting += goes_on;
  };

  std::array<const Entry*, kAhead> homes;
  const auto start = [&](size_t position) {
    __builtin_prefetch(homes[position % kAhead] = &entries_[Home(keys[position])]);
  };
  for (size_t i = 0; i < std::min(kAhead, keys.size()); ++i) start(i);
  for (size_t i = 0; i < keys.size() || waiting > 0;) {
    for (const size_t end = std::min(keys.size(), i + put_off.size() - waiting); i < end; ++i) {
      const Entry* home = homes[i % kAhead];
      if (i + kAhead < keys.size()) start(i + kAhead);
      search(i, home);
    }
    for (const auto [position, line] : std::span(put_off).first(std::exchange(waiting, 0))) {
      search(position, line == std::to_address(entries_.end()) ? entries_.data() : line);
    }
  }
  return std::ranges::count(values.first(keys.size()), 0);
}

absl::StatusOr<KeyIndex> KeyIndex::WithRoomFor(int64_t more, MemoryBudget& budget) const {
  // Between 4/7 and 3/4 full, the index takes at most 28 bytes a key.
  const auto slots =
      static_cast<int64_t>(LineStart(std::max<int64_t>((size_ + more) * 7 / 4, 256)));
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

Buffer<KeyIndex::Entry> KeyIndex::Entries(int64_t part, int64_t parts) const {
  // Homes are in the order of the parts, and a key lies between its home and the next free slot.
  const size_t slots = entries_.size();
  const size_t first = LineStart(static_cast<size_t>(__uint128_t{slots} * part / parts));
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
  for (size_t i = 0; i < entries.size(); ++i) slots[i] = Home(entries[i].key);
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i + kAhead < entries.size()) __builtin_prefetch(&entries_[slots[i + kAhead]]);
    slots[i] = Probe(entries[i].key, slots[i]);
  }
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
