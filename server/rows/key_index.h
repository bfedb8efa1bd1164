#pragma once

#include <cstdint>
#include <span>

#include "kernels/base/buffer.h"
#include "kernels/base/hash.h"
#include "kernels/base/memory.h"

namespace sparseops {

// Maps 64-bit keys to values, such as the addresses of their records: linear probing from the
// start of a cache line, in batches, with prefetch. A value of 0 means absent, so no key is
// reserved. Not thread-safe for writing.
class KeyIndex {
 public:
  struct Entry {
    int64_t key;
    int64_t value;
  };

  int64_t size() const { return size_; }
  int64_t bytes() const { return static_cast<int64_t>(entries_.size_bytes()); }

  // Returns how many of the keys are absent.
  int64_t Find(std::span<const int64_t> keys, std::span<int64_t> values) const;
  // Starts to fetch what Find would wait for first.
  void Prefetch(std::span<const int64_t> keys) const;

  bool HasRoomFor(int64_t more) const { return (size_ + more) * 4 <= std::ssize(entries_) * 3; }
  // An empty index that makes room for so many keys becomes as large as this one.
  int64_t room() const { return (std::ssize(entries_) * 4 + 6) / 7; }
  // A larger copy. Lookups carry on in this one while it is built.
  absl::StatusOr<KeyIndex> WithRoomFor(int64_t more, MemoryBudget& budget) const;

  // Grows in place, for an index that nobody reads meanwhile.
  absl::Status Reserve(int64_t more, MemoryBudget& budget);

  // Those in one of `parts` shares of all keys. A key stays in its share as the index changes.
  Buffer<Entry> Entries(int64_t part, int64_t parts) const;
  int64_t PartOf(int64_t key, int64_t parts) const { return hash_(key, parts); }

  // There is room for those of the keys that are new.
  void Assign(std::span<const Entry> entries) { Assign(entries, Locate(entries)); }
  // The same in two parts. The slow first one only reads, so lookups can carry on during it.
  Buffer<size_t> Locate(std::span<const Entry> entries) const;
  void Assign(std::span<const Entry> entries, std::span<const size_t> located);
  // Returns the value that the key had.
  int64_t Erase(int64_t key);

 private:
  static constexpr size_t kLine = 64 / sizeof(Entry);  // there are whole lines of slots

  static size_t LineStart(size_t slot) { return slot / kLine * kLine; }
  size_t Home(int64_t key) const { return LineStart(hash_(key, entries_.size())); }
  size_t Next(size_t slot) const { return slot + 1 == entries_.size() ? 0 : slot + 1; }
  // The key's slot, or the free one where it would go.
  size_t Probe(int64_t key, size_t slot) const {
    while (entries_[slot].key != key && entries_[slot].value != 0) slot = Next(slot);
    return slot;
  }

  SlotHash hash_;
  Memory memory_;
  std::span<Entry> entries_;
  int64_t size_ = 0;
};

}  // namespace sparseops
