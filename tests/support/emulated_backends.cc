#include "kernels/cuda/device.h"
#include "tests/support/backends.h"

namespace sparseops {

std::vector<Backend> Backends() {
  return {{"CudaEmulated", [](Workers& /*workers*/, MemoryBudget& /*budget*/) {
             return OpenCudaDevice({.exact_allocations = true});
           }}};
}

}  // namespace sparseops
