#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "kernels/core/hash.h"
#include "kernels/core/memory.h"

namespace sparseops {

// Maps 64-bit keys to the addresses of their records: linear probing, in batches, with prefetch.
// An address of 0 means no record, so no key is reserved. Not thread-safe for writing.
class KeyIndex {
 public:
  struct Entry {
    int64_t key;
    int64_t address;
  };

  int64_t size() const { return size_; }
  int64_t bytes() const { return static_cast<int64_t>(entries_.size_bytes()); }

  // Returns how many of the keys have no record.
  int64_t Find(std::span<const int64_t> keys, std::span<int64_t> addresses) const;

  bool HasRoomFor(int64_t more) const { return (size_ + more) * 4 <= std::ssize(entries_) * 3; }
  // A larger copy. Lookups carry on in this one while it is built.
  absl::StatusOr<KeyIndex> WithRoomFor(int64_t more, MemoryBudget& budget) const;

  // The keys are distinct and absent, and there is room for them.
  void Insert(std::span<const Entry> entries);
  // Returns the address that the key had.
  int64_t Erase(int64_t key);

 private:
  size_t Home(int64_t key) const { return hash_(key, entries_.size()); }
  size_t Next(size_t slot) const { return slot + 1 == entries_.size() ? 0 : slot + 1; }
  // The key's slot, or the free one where it would go.
  size_t Probe(int64_t key, size_t slot) const {
    while (entries_[slot].key != key && entries_[slot].address != 0) slot = Next(slot);
    return slot;
  }

  SlotHash hash_;
  Memory memory_;
  std::span<Entry> entries_;
  int64_t size_ = 0;
};

}  // namespace sparseops
