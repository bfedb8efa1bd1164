// The arguments and launcher of the Map kernel.
#pragma once

#include <cuda_runtime.h>

#include "kernels/core/broadcast_layout.h"
#include "kernels/core/dtype.h"

namespace sparseops::cuda {

// A MapJob, in a form that nvcc can compile.
struct MapArgs {
  struct Array {
    int64_t address;  // 0 if the operand is `constant`
    DType dtype;
  };

  int rule;
  DType dtype;
  BroadcastLayout layout;
  Array operands[kMaxOperands];
  Array out;
  uint64_t constant;
};

cudaError_t LaunchMap(const MapArgs& args, cudaStream_t stream);

}  // namespace sparseops::cuda
