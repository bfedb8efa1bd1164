#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace sparseops::emulator {

// Emulated device or pinned memory. Allocations have their exact size, and addresses are never
// reused, so AddressSanitizer catches overruns and uses after free. New memory is all ones, which
// is NaN as a float and -1 as an integer.
//
// The emulator's mutex guards both heaps, and they are never destroyed.
class Heap {
 public:
  Heap();

  void* Allocate(size_t bytes);
  void Free(void* data);

  bool InRange(uintptr_t address) const { return address - base_ < kRangeBytes; }
  // Whether the bytes lie within one live allocation.
  bool Holds(const void* data, size_t bytes) const;
  int64_t live_bytes() const { return live_bytes_; }

  // While the heap is closed, touching it is a segmentation fault.
  void Open() const;
  void Close() const;

 private:
  static constexpr size_t kRangeBytes = size_t{1} << 40;

  void Protect(int protection) const;

  uintptr_t base_;
  uintptr_t next_;
  std::map<uintptr_t, size_t> live_;
  int64_t live_bytes_ = 0;
};

Heap& DeviceHeap();
Heap& PinnedHeap();

}  // namespace sparseops::emulator
