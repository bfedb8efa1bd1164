#pragma once

#include <cstdint>
#include <span>

#include "kernels/base/buffer.h"
#include "kernels/base/hash.h"
#include "kernels/base/memory.h"

namespace sparseops {

// A hash table from 64-bit keys to values, such as the addresses of their records. It probes
// linearly from the start of a cache line, and works on batches of keys so that it can prefetch. A
// value of 0 means that the key is absent, so no key is reserved.
//
// Any number of threads may read it while none writes. The budgets that it is given outlive it.
class KeyIndex {
 public:
  struct Entry {
    int64_t key;
    int64_t value;
  };

  int64_t size() const { return size_; }
  int64_t bytes() const { return static_cast<int64_t>(entries_.size_bytes()); }

  // Looks up the value of each key, and returns how many of the keys are absent.
  int64_t Find(std::span<const int64_t> keys, std::span<int64_t> values) const;
  // Starts to fetch the memory that a Find of these keys would wait for first.
  void Prefetch(std::span<const int64_t> keys) const;

  bool HasCapacityFor(int64_t more) const { return (size_ + more) * 4 <= std::ssize(entries_) * 3; }
  // An empty index that reserves this many keys becomes exactly as large as this one.
  int64_t capacity() const { return (std::ssize(entries_) * 4 + 6) / 7; }
  // Returns a copy that can take `more` keys. Lookups can go on in this index while it is built.
  absl::StatusOr<KeyIndex> WithCapacityFor(int64_t more, MemoryBudget& budget) const;

  // Grows the index in place. Nobody may read it meanwhile.
  absl::Status Reserve(int64_t more, MemoryBudget& budget);

  // Returns the entries in one of `parts` shares of all keys. A key stays in the same share however
  // the index changes, so the index can be scanned a share at a time between changes.
  Buffer<Entry> Entries(int64_t part, int64_t parts) const;
  int64_t PartOf(int64_t key, int64_t parts) const { return hash_(key, parts); }

  // Sets the values of keys. The index must have the capacity for those that are new.
  void Assign(std::span<const Entry> entries) { Assign(entries, Locate(entries)); }
  // These do the same in two steps. Locate is the slow one, and only reads, so lookups can go on
  // during it.
  Buffer<size_t> Locate(std::span<const Entry> entries) const;
  void Assign(std::span<const Entry> entries, std::span<const size_t> located);
  // Removes a key, and returns the value that it had.
  int64_t Erase(int64_t key);

 private:
  // The entries in a cache line. The table's size is a multiple of this.
  static constexpr size_t kLine = 64 / sizeof(Entry);

  static size_t LineStart(size_t position) { return position / kLine * kLine; }
  size_t Home(int64_t key) const { return LineStart(hash_(key, entries_.size())); }
  size_t Next(size_t position) const { return position + 1 == entries_.size() ? 0 : position + 1; }
  // Returns the key's position, or the free position where it would go.
  size_t Probe(int64_t key, size_t position) const {
    while (entries_[position].key != key && entries_[position].value != 0)
      position = Next(position);
    return position;
  }

  BucketHash hash_;
  Memory memory_;
  std::span<Entry> entries_;
  int64_t size_ = 0;
};

}  // namespace sparseops
