#pragma once

#include <vector>

#include "kernels/backend/device.h"

namespace sparseops {

// Hands out the records of a keyed table from chunks of device memory. It is not thread-safe. The
// device outlives it, and the records go with it.
class RecordArena {
 public:
  RecordArena(Device& device, int64_t record_bytes)
      : device_(device), record_bytes_(record_bytes) {}

  // Makes sure that `count` records can be taken.
  absl::Status Reserve(int64_t count);
  // Returns the address of a reserved record. Give takes a record back.
  int64_t Take();
  void Give(int64_t address) {
    if (!IsRetired(address)) free_.push_back(address);
  }

  int64_t bytes() const { return bytes_; }
  int64_t largest_chunk_bytes() const;

  // Returns whether so many records have been given back that it pays to free some chunks.
  bool IsWasteful() const;
  // Freeing chunks takes three steps. Retire picks chunks whose records fit in the other chunks,
  // and returns whether there are any. The caller then moves each record for which IsRetired holds,
  // and calls FreeRetired.
  bool Retire();
  bool IsRetired(int64_t address) const;
  void FreeRetired();

 private:
  struct Chunk {
    int64_t start() const { return reinterpret_cast<int64_t>(memory.get()); }
    Memory memory;
    int64_t bytes;
  };
  // The end of a chunk, from which no record has been taken yet.
  struct Unused {
    int64_t address;
    int64_t records;
  };

  int64_t available() const;

  Device& device_;
  const int64_t record_bytes_;
  std::vector<Chunk> chunks_;   // The oldest comes first.
  std::vector<Chunk> retired_;  // These are sorted by address.
  int64_t bytes_ = 0;
  std::vector<int64_t> free_;
  std::vector<Unused> unused_;  // The oldest comes first.
};

}  // namespace sparseops
