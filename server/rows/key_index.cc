#include "server/rows/key_index.h"

#include <algorithm>
#include <array>
#include <utility>

namespace sparseops {
namespace {

constexpr size_t kAhead = 32;

// Searches a line without a branch. It goes backwards, since the free positions at the end of a
// line have the key 0.
inline int64_t ValueIn(std::span<const KeyIndex::Entry> line, int64_t key) {
  int64_t found = 0;
#pragma GCC unroll 4
  for (size_t i = line.size(); i-- > 0;) {
    int64_t value = line[i].value;
    asm("" : "+r"(value));  // Without this, the compiler would branch around the read.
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
// whole line is searched without a branch, and a key that may lie in the next line is put off until
// later.
int64_t KeyIndex::Find(std::span<const int64_t> keys, std::span<int64_t> values) const {
  if (size_ == 0) {
    std::ranges::fill(values, 0);
    return std::ssize(keys);
  }
  struct Search {
    size_t which;
    const Entry* line;
  };
  std::array<Search, 256> put_off;
  size_t waiting = 0;
  const auto search = [&](size_t which, const Entry* line) __attribute__((always_inline)) {
    const int64_t key = keys[which];
    const bool full = line[kLine - 1].value != 0;
    const int64_t value = ValueIn({line, kLine}, key);
    values[which] = value;
    const size_t goes_on = full & (value == 0);
    put_off[waiting] = {which, line + goes_on * kLine};
    __builtin_prefetch(put_off[waiting].line);
    waiting += goes_on;
  };

  std::array<const Entry*, kAhead> homes;
  const auto start = [&](size_t which) {
    __builtin_prefetch(homes[which % kAhead] = &entries_[Home(keys[which])]);
  };
  for (size_t i = 0; i < std::min(kAhead, keys.size()); ++i) start(i);
  for (size_t i = 0; i < keys.size() || waiting > 0;) {
    for (const size_t end = std::min(keys.size(), i + put_off.size() - waiting); i < end; ++i) {
      const Entry* home = homes[i % kAhead];
      if (i + kAhead < keys.size()) start(i + kAhead);
      search(i, home);
    }
    for (const auto [which, line] : std::span(put_off).first(std::exchange(waiting, 0))) {
      search(which, line == std::to_address(entries_.end()) ? entries_.data() : line);
    }
  }
  return std::ranges::count(values.first(keys.size()), 0);
}

absl::StatusOr<KeyIndex> KeyIndex::WithCapacityFor(int64_t more, MemoryBudget& budget) const {
  // The index is between 4/7 and 3/4 full, so it takes at most 28 bytes for each key.
  const auto positions =
      static_cast<int64_t>(LineStart(std::max<int64_t>((size_ + more) * 7 / 4, 256)));
  KeyIndex larger;
  // The same hash keeps the order of the keys, so the copy reads and writes sequentially.
  larger.hash_ = hash_;
  ASSIGN_OR_RETURN(larger.memory_,
                   MapPages(positions * static_cast<int64_t>(sizeof(Entry)), budget));
  larger.entries_ = {static_cast<Entry*>(larger.memory_.get()), static_cast<size_t>(positions)};
  larger.size_ = size_;
  for (const Entry& entry : entries_) {
    if (entry.value != 0) larger.entries_[larger.Probe(entry.key, larger.Home(entry.key))] = entry;
  }
  return larger;
}

absl::Status KeyIndex::Reserve(int64_t more, MemoryBudget& budget) {
  if (HasCapacityFor(more)) return absl::OkStatus();
  ASSIGN_OR_RETURN(*this, WithCapacityFor(more, budget));
  return absl::OkStatus();
}

Buffer<KeyIndex::Entry> KeyIndex::Entries(int64_t part, int64_t parts) const {
  // Homes are in the order of the parts, and a key lies between its home and the next free
  // position.
  const size_t positions = entries_.size();
  const size_t first = LineStart(static_cast<size_t>(__uint128_t{positions} * part / parts));
  const auto last = static_cast<size_t>(__uint128_t{positions} * (part + 1) / parts);
  Buffer<Entry> entries;
  for (size_t i = first, position = first; i < first + positions; ++i, position = Next(position)) {
    const Entry& entry = entries_[position];
    if (entry.value == 0 && i >= last) break;
    if (entry.value != 0 && PartOf(entry.key, parts) == part) entries.push_back(entry);
  }
  return entries;
}

Buffer<size_t> KeyIndex::Locate(std::span<const Entry> entries) const {
  Buffer<size_t> positions(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) positions[i] = Home(entries[i].key);
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i + kAhead < entries.size()) __builtin_prefetch(&entries_[positions[i + kAhead]]);
    positions[i] = Probe(entries[i].key, positions[i]);
  }
  return positions;
}

void KeyIndex::Assign(std::span<const Entry> entries, std::span<const size_t> located) {
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i + kAhead < entries.size()) __builtin_prefetch(&entries_[located[i + kAhead]]);
    // An earlier one of the entries may have taken the position.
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
  for (size_t position = Next(hole); entries_[position].value != 0; position = Next(position)) {
    if (distance(Home(entries_[position].key), position) >= distance(hole, position)) {
      entries_[hole] = entries_[position];
      hole = position;
    }
  }
  entries_[hole] = {};
  --size_;
  return value;
}

}  // namespace sparseops
