// The CPU back end.
#pragma once

#include <memory>

#include "kernels/backend/device.h"

namespace sparseops {

// Returns a device whose kernels use the best SIMD instructions that the machine has. Large jobs
// are split over `workers`, and rows count against `budget`. Both must outlive the device.
std::unique_ptr<Device> OpenCpuDevice(Workers& workers, MemoryBudget& budget);

}  // namespace sparseops
