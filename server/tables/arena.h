#pragma once

#include <cstdint>
#include <vector>

#include "kernels/backend/device.h"

namespace sparseops {

// Hands out the records of a keyed table from chunks that never move. Not thread-safe.
class RecordArena {
 public:
  RecordArena(Device& device, int64_t record_bytes)
      : device_(device), record_bytes_(record_bytes) {}

  // Makes sure that `count` records can be taken.
  absl::Status Reserve(int64_t count);
  int64_t Take();
  void Give(int64_t address) { free_.push_back(address); }

  int64_t bytes() const { return bytes_; }

 private:
  Device& device_;
  const int64_t record_bytes_;
  std::vector<Memory> chunks_;
  int64_t bytes_ = 0;
  std::vector<int64_t> free_;
  // The parts of chunks that were never used, oldest first.
  struct Unused {
    int64_t address;
    int64_t records;
  };
  std::vector<Unused> unused_;
};

}  // namespace sparseops
