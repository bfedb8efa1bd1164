#pragma once

#include <memory>

#include "kernels/backend/device.h"

namespace sparseops {

// Kernels run on the best SIMD target that the machine has. Both arguments must outlive the device.
std::unique_ptr<Device> OpenCpuDevice(Workers& workers, MemoryBudget& budget);

}  // namespace sparseops
