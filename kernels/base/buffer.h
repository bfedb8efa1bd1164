#pragma once

#include <memory>
#include <vector>

namespace sparseops {

// MemoryMeter::Require.
void RequireMemory(size_t bytes);

template <typename T>
struct BufferAllocator : std::allocator<T> {
  // A call may have thousands of small buffers, so one of any size can be refused.
  T* allocate(size_t count) {  // NOLINT(readability-identifier-naming)
    RequireMemory(count * sizeof(T));
    return std::allocator<T>::allocate(count);
  }
  template <typename U>
  void construct(U* /*element*/) {}  // NOLINT(readability-identifier-naming)
};

// A vector of plain values whose new elements are not zeroed, for arrays about to be filled.
template <typename T>
using Buffer = std::vector<T, BufferAllocator<T>>;

}  // namespace sparseops
