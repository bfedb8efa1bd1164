#pragma once

#include <cuda_runtime.h>

#include "kernels/backend/tensor_jobs.h"

namespace sparseops::cuda {

// One pass of a merge sort that keeps only the first k of each sorted list. The axis holds lists of
// `list_length` values, the last perhaps fewer, and each kListsMerged of them become one.
struct MergeArgs {
  static constexpr int64_t kListsMerged = 8;

  TopKJob job;
  const int64_t* positions;  // of the values of job.x; null in the first pass
  int64_t list_length;
  int64_t out_length;  // of the outputs' axis
};

cudaError_t LaunchMerge(const MergeArgs& args, cudaStream_t stream);

}  // namespace sparseops::cuda
