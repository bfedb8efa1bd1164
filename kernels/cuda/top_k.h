// The arguments and launcher of the kernel behind TopK.
#pragma once

#include <cuda_runtime.h>

#include "kernels/backend/tensor_jobs.h"

namespace sparseops::cuda {

// Describes one pass of a merge sort that keeps only the best k values of each sorted list. The
// axis holds sorted lists of `list_length` values, of which the last may be shorter. The pass
// merges every kListsMerged of them into one.
struct MergeArgs {
  static constexpr int64_t kListsMerged = 8;

  TopKJob job;
  const int64_t* positions;  // the original positions of job.x's values; null in the first pass
  int64_t list_length;
  int64_t out_length;  // the length of the axis in the outputs
};

cudaError_t LaunchMerge(const MergeArgs& args, cudaStream_t stream);

}  // namespace sparseops::cuda
