#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "kernels/backend/device.h"

namespace sparseops {

struct CudaOptions {
  int index = 0;
  int streams = 4;
  // For tables and scratch together. By default, most of what is free at the start.
  std::optional<int64_t> memory_limit;
};

// Fails with FAILED_PRECONDITION and the reason when there is no usable GPU.
absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(const CudaOptions& options);

}  // namespace sparseops
