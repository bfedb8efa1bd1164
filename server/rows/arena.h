#pragma once

#include <vector>

#include "kernels/backend/device.h"

namespace sparseops {

// Hands out the records of a keyed table from chunks of memory. Not thread-safe.
class RecordArena {
 public:
  RecordArena(Device& device, int64_t record_bytes)
      : device_(device), record_bytes_(record_bytes) {}

  // Makes sure that `count` records can be taken.
  absl::Status Reserve(int64_t count);
  int64_t Take();
  void Give(int64_t address) {
    if (!IsRetired(address)) free_.push_back(address);
  }

  int64_t bytes() const { return bytes_; }
  int64_t largest_chunk_bytes() const;

  // Whether so many records have been given back that it pays to return chunks to the system.
  bool IsWasteful() const;
  // That takes three steps. Retire picks the chunks that the others can stand in for, and returns
  // whether there are any. The caller then moves the records that lie in them, and frees them.
  bool Retire();
  bool IsRetired(int64_t address) const;
  void FreeRetired();

 private:
  struct Chunk {
    int64_t start() const { return reinterpret_cast<int64_t>(memory.get()); }
    Memory memory;
    int64_t bytes;
  };
  // The part of a chunk that was never used.
  struct Unused {
    int64_t address;
    int64_t records;
  };

  int64_t available() const;

  Device& device_;
  const int64_t record_bytes_;
  std::vector<Chunk> chunks_;   // oldest first
  std::vector<Chunk> retired_;  // by address
  int64_t bytes_ = 0;
  std::vector<int64_t> free_;
  std::vector<Unused> unused_;  // oldest first
};

}  // namespace sparseops
