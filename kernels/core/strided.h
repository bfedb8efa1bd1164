#pragma once

#include <cstdint>

#include "sparseops/host_device.h"

namespace sparseops {

// Where rows lie in a device's memory: row `id` starts at byte address `base + id * stride`.
// With a stride of 1 the ids are themselves addresses, which is how scattered rows are named.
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

  // The same rows, starting `bytes` into each.
  SPARSEOPS_HD Strided Shifted(int64_t bytes) const { return {base + bytes, stride}; }
};

}  // namespace sparseops
