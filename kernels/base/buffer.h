// Buffer, the vector for a call's scratch arrays.
#pragma once

#include <memory>
#include <vector>

namespace sparseops {

// Calls MemoryMeter::Require. It is declared here to spare this header that include.
void RequireMemory(size_t bytes);

template <typename T>
struct BufferAllocator : std::allocator<T> {
  // A call may hold thousands of small buffers, so even a small one is checked against the memory
  // limit.
  T* allocate(size_t count) {  // NOLINT(readability-identifier-naming)
    RequireMemory(count * sizeof(T));
    return std::allocator<T>::allocate(count);
  }
  template <typename U>
  void construct(U* /*element*/) {}  // NOLINT(readability-identifier-naming)
};

// A vector of plain values that leaves new elements uninitialised, for arrays that are about to be
// filled. Growing it throws if the call is out of memory (see memory_meter.h).
template <typename T>
using Buffer = std::vector<T, BufferAllocator<T>>;

}  // namespace sparseops
