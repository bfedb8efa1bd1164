#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "kernels/base/hash_map.h"
#include "server/rows/key_index.h"
#include "server/rows/mutexes.h"

namespace sparseops {

// The entries that some indexes had at one moment, read in the order of their keys while they
// change. No key is in two of them.
//
// It sorts only a window of the keys at a time, and goes through the indexes again for the next. So
// a server that has no memory left for a list of all keys can still be read.
class IndexCut {
 public:
  struct Entry {
    int64_t key;
    int64_t value;
    int64_t index;  // which of them held it
  };
  using Shared = std::shared_ptr<const KeyIndex>;
  using Indexes = std::vector<Shared>;

  // What BeforeChange takes for a key.
  static constexpr int64_t kBytesPerNote = 48;

  // `lock` guards the indexes, and outlives the cut. All calls but Prepare need it.
  IndexCut(Indexes indexes, InterruptibleMutex& lock, int64_t window_bytes);

  int64_t size() const { return size_; }
  // Whether it has found all the keys that are still to be read.
  bool knows_all_keys() const { return knows_all_keys_; }
  int64_t noted_bytes() const { return std::ssize(notes_) * kBytesPerNote; }

  // Notes the entries of keys that are about to change. Returns those that are still to be read and
  // had not changed before.
  Buffer<int64_t> BeforeChange(std::span<const int64_t> keys);
  // After this it cannot be read.
  void DropNotes() { notes_ = decltype(notes_)(); }

  // Call it before each Read, without the lock.
  void Prepare();
  // The next entries: at most `count`, and none at the end.
  Buffer<Entry> Read(int64_t count);

 private:
  struct Note {
    int64_t value;  // 0 if the key had no entry
    int64_t index;
  };

  Buffer<Entry> Find(std::span<const int64_t> keys) const;

  const Indexes indexes_;
  InterruptibleMutex& lock_;
  int64_t size_ = 0;
  size_t window_size_;
  bool knows_all_keys_ = false;
  int64_t next_key_ = INT64_MIN;  // those below it have been read
  int64_t left_;
  Buffer<int64_t> window_;
  size_t position_ = 0;  // in the window
  HashMap<int64_t, Note> notes_;
};

}  // namespace sparseops
