#pragma once

#include <cstdint>

#include "sparseops/dtype.h"

namespace sparseops {

// Locates rows in a device's memory, which it does not own: row `id` starts at the byte address
// `base + id * stride`. With the default base and stride an id is itself an address, which is how
// scattered rows are listed.
struct Strided {
  int64_t base = 0;
  int64_t stride = 1;

  static Strided Over(const void* data, int64_t stride) {
    return {reinterpret_cast<int64_t>(data), stride};
  }

  SPARSEOPS_HD int64_t Address(int64_t id) const { return base + id * stride; }
  template <typename T>
  SPARSEOPS_HD T* Row(int64_t id) const {
    return reinterpret_cast<T*>(Address(id));  // NOLINT(performance-no-int-to-ptr)
  }

  // Returns the same rows, starting `bytes` into each.
  SPARSEOPS_HD Strided Shifted(int64_t bytes) const { return {base + bytes, stride}; }
};

}  // namespace sparseops
