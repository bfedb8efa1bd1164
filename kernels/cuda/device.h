// The CUDA back end. Other folders need only this header.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "kernels/backend/device.h"

namespace sparseops {

struct CudaOptions {
  int index = 0;    // the N of "cuda:N"
  int streams = 4;  // how many calls can use the GPU at once
  // The limit in bytes for tables, scratch and staging together. The default is 90% of the memory
  // that is free when the device is opened.
  std::optional<int64_t> memory_limit;
  // Gives every tensor an allocation of its own, so that a memory checker sees overruns. This is
  // slow, and meant for tests.
  bool exact_allocations = false;
};

// Fails with FAILED_PRECONDITION and the reason when there is no usable GPU.
absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(const CudaOptions& options);

}  // namespace sparseops
