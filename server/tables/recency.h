#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "kernels/base/buffer.h"
#include "server/rows/key_index.h"

namespace sparseops {

// Keeps the order in which a table's keys last changed, for eviction. It belongs to a table, whose
// writer lock guards it.
//
// A change appends the key to a queue and leaves its older entry behind, to be skipped later. That
// writes memory sequentially, whereas a linked list would touch three places for each key.
class Recency {
 public:
  // A key and its "stamp", which is the table's clock at its last change, raised as needed to be
  // positive and unique.
  using Entry = KeyIndex::Entry;

  // Roughly the memory that it takes for each key.
  static constexpr int64_t kBytesPerKey = 64;

  // To build one in bulk, Add distinct keys in any order and then Sort. Stamps that are already
  // positive and unique are kept. With `restart`, the stamps only give the order, and new ones
  // count up from `restart`.
  absl::Status Add(std::span<const int64_t> keys, std::span<const int64_t> stamps,
                   MemoryBudget& budget);
  void Sort(std::optional<int64_t> restart = std::nullopt);

  const KeyIndex& stamps() const { return stamps_; }
  int64_t bytes() const { return stamps_.bytes() + static_cast<int64_t>(queue_.size_bytes()); }

  // Takes the memory to touch `count` keys.
  absl::Status Reserve(int64_t count, MemoryBudget& budget);
  // Notes that the keys changed at `now`.
  void Touch(std::span<const int64_t> keys, int64_t now);
  void Forget(int64_t key) { stamps_.Erase(key); }

  // Returns the least recently changed keys. It returns `at_least` of them, and more while they
  // changed before `time`, but never more than `at_most`.
  Buffer<int64_t> Oldest(int64_t at_least, int64_t at_most, int64_t time);

  int64_t newest_stamp() const { return last_stamp_; }
  // Returns a time before which no key last changed.
  std::optional<int64_t> oldest_stamp() const {
    return head_ < tail_ ? std::optional(queue_[head_].value) : std::nullopt;
  }

 private:
  // Calls `fn` with the position of each entry that is not out of date, oldest first, until it
  // returns false.
  template <typename Fn>
  void ForEachCurrent(Fn fn) const;
  void Append(Entry entry);

  KeyIndex stamps_;
  Memory memory_;
  std::span<Entry> queue_;
  size_t head_ = 0;
  size_t tail_ = 0;
  int64_t last_stamp_ = 0;
};

}  // namespace sparseops
