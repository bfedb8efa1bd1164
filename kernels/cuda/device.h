#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "kernels/backend/device.h"

namespace sparseops {

struct CudaOptions {
  int index = 0;
  int streams = 4;
  // For tables, scratch and staging together. By default, most of what is free at the start.
  std::optional<int64_t> memory_limit;
  // Slow: every tensor is an allocation of its own, so that a memory checker sees overruns.
  bool exact_allocations = false;
};

// Fails with FAILED_PRECONDITION and the reason when there is no usable GPU.
absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(const CudaOptions& options);

}  // namespace sparseops
