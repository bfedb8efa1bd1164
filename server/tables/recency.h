#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "kernels/base/buffer.h"
#include "server/rows/key_index.h"

namespace sparseops {

// The order in which a table's keys last changed, for eviction. Only writers use it.
//
// A change appends to a queue and leaves the key's older entry behind, to be skipped later: that
// writes sequentially, where a linked list would touch three places in memory for each key.
class Recency {
 public:
  // A key and its stamp: the table's clock at its last change, made positive and unique.
  using Entry = KeyIndex::Entry;

  // About what it takes for each key.
  static constexpr int64_t kBytesPerKey = 64;

  // To build one, Load distinct keys in any order, and then Sort. Their stamps are kept where they
  // are positive and unique already. With `restart`, they only give the order and count on from it.
  absl::Status Load(std::span<const int64_t> keys, std::span<const int64_t> stamps,
                    MemoryBudget& budget);
  void Sort(std::optional<int64_t> restart = std::nullopt);

  const KeyIndex& stamps() const { return stamps_; }
  int64_t bytes() const { return stamps_.bytes() + static_cast<int64_t>(queue_.size_bytes()); }

  // Makes room to touch `count` keys.
  absl::Status Reserve(int64_t count, MemoryBudget& budget);
  void Touch(std::span<const int64_t> keys, int64_t now);
  void Forget(int64_t key) { stamps_.Erase(key); }

  // The least recently changed keys: `at_least` of them, and more, up to `at_most` in all, while
  // they changed before `time`.
  Buffer<int64_t> Oldest(int64_t at_least, int64_t at_most, int64_t time);

  int64_t newest_stamp() const { return last_stamp_; }
  // No key changed before this.
  std::optional<int64_t> oldest_stamp() const {
    return head_ < tail_ ? std::optional(queue_[head_].value) : std::nullopt;
  }

 private:
  // Calls `fn` on the current entries, oldest first, until it returns false.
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
