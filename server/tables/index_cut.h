#pragma once

#include <memory>
#include <vector>

#include "kernels/base/hash_map.h"
#include "server/rows/key_index.h"
#include "server/rows/mutexes.h"

namespace sparseops {

// Reads the entries that some indexes had at one moment, in the order of their keys, while the
// indexes go on changing. No key is in two of the indexes.
//
// It sorts only a window of the keys at a time, and goes through the indexes again for the next
// window. A server can therefore be read even if it has no memory left for a list of all keys.
class IndexCut {
 public:
  struct Entry {
    int64_t key;
    int64_t value;
    int64_t index;  // This says which of the indexes held it.
  };
  using Shared = std::shared_ptr<const KeyIndex>;
  using Indexes = std::vector<Shared>;

  // The memory that BeforeChange takes for each key.
  static constexpr int64_t kBytesPerNote = 48;

  // `lock` guards both the indexes and the cut, and outlives the cut. The caller holds it for every
  // call but Prepare.
  IndexCut(Indexes indexes, InterruptibleMutex& lock, int64_t window_bytes);

  int64_t size() const { return size_; }
  // Returns whether the window holds all the keys that are still to be read.
  bool knows_all_keys() const { return knows_all_keys_; }
  int64_t noted_bytes() const { return std::ssize(notes_) * kBytesPerNote; }

  // Notes the entries of keys that are about to change. Returns those of the keys that are in the
  // cut, are still to be read, and have not changed before.
  Buffer<int64_t> BeforeChange(std::span<const int64_t> keys);
  // Frees the notes. The cut cannot be read after this.
  void DropNotes() { notes_ = decltype(notes_)(); }

  // Fills the window if it is used up. Call it before each Read, without holding the lock.
  void Prepare();
  // Returns the next entries: at most `count`, and none at the end.
  Buffer<Entry> Read(int64_t count);

 private:
  struct Note {
    int64_t value;  // It is 0 if the key had no entry.
    int64_t index;
  };

  Buffer<Entry> Find(std::span<const int64_t> keys) const;

  const Indexes indexes_;
  InterruptibleMutex& lock_;
  int64_t size_ = 0;
  size_t window_size_;
  bool knows_all_keys_ = false;
  int64_t next_key_ = INT64_MIN;  // The keys below this have been read.
  int64_t left_;
  Buffer<int64_t> window_;
  size_t position_ = 0;  // This is a position in the window.
  HashMap<int64_t, Note> notes_;
};

}  // namespace sparseops
