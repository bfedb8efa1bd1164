// Hash containers for code that runs under a MemoryMeter. The meter refuses memory by throwing,
// which would leave Abseil's containers corrupt. These aliases count their memory like any other,
// but never throw a refusal.
#pragma once

#include <memory>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "kernels/base/memory_meter.h"

namespace sparseops {

template <typename T>
struct NoThrowAllocator : std::allocator<T> {
  using std::allocator<T>::allocator;

  T* allocate(size_t count) {  // NOLINT(readability-identifier-naming)
    const MemoryMeter::NoThrow no_throw;
    return std::allocator<T>::allocate(count);
  }
};

template <typename Key, typename Hash = typename absl::flat_hash_set<Key>::hasher,
          typename Equal = typename absl::flat_hash_set<Key>::key_equal>
using HashSet = absl::flat_hash_set<Key, Hash, Equal, NoThrowAllocator<Key>>;

template <typename Key, typename Value>
using HashMap =
    absl::flat_hash_map<Key, Value, typename HashSet<Key>::hasher, typename HashSet<Key>::key_equal,
                        NoThrowAllocator<std::pair<const Key, Value>>>;

}  // namespace sparseops
