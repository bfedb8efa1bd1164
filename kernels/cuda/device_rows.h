// The forms of RowList and Bags that CUDA kernels read. Their arrays are on the device, in a
// Workspace's scratch memory.
#pragma once

#include <cstdint>

#include "kernels/core/strided.h"

namespace sparseops::cuda {

struct DeviceRows {
  Strided layout;
  const int64_t* ids;  // null when they are 0, 1, 2...

  SPARSEOPS_HD int64_t Id(int64_t i) const { return ids != nullptr ? ids[i] : i; }
  SPARSEOPS_HD int64_t Address(int64_t i) const { return layout.Address(Id(i)); }
};

struct DeviceBags {
  const int64_t* offsets;
  int64_t origin;
  int64_t size;

  SPARSEOPS_HD int64_t Start(int64_t bag) const { return offsets[bag] - origin; }
};

}  // namespace sparseops::cuda
