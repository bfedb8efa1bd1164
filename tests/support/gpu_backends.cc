#include <cstdlib>

#include "kernels/cuda/device.h"
#include "tests/support/backends.h"

namespace sparseops {
namespace {

Backend Gpu(std::string name, CudaOptions options) {
  return {std::move(name), [options](Workers& /*workers*/, MemoryBudget& /*budget*/) {
            auto device = OpenCudaDevice(options);
            if (!device.ok() && std::getenv("REQUIRE_GPU") == nullptr) {
              device = absl::UnavailableError(device.status().message());
            }
            return device;
          }};
}

}  // namespace

// compute-sanitizer sees an overrun only if it leaves an allocation, so tests/gpu/check asks for
// exact allocations.
std::vector<Backend> Backends() {
  const bool exact = std::getenv("EXACT_GPU_ALLOCATIONS") != nullptr;
  return {Gpu("CudaGpu", {.exact_allocations = exact})};
}

}  // namespace sparseops
