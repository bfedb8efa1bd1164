#pragma once

#include <memory>
#include <vector>

namespace sparseops {

template <typename T>
struct UninitializedAllocator : std::allocator<T> {
  template <typename U>
  void construct(U* /*element*/) {}  // NOLINT(readability-identifier-naming)
};

// A vector of plain values whose new elements are not zeroed, for arrays about to be filled.
template <typename T>
using Buffer = std::vector<T, UninitializedAllocator<T>>;

}  // namespace sparseops
