#include "kernels/cuda/top_k.h"

#include <algorithm>

#include "kernels/cuda/kernels.h"

namespace sparseops::cuda {

absl::StatusOr<Launches> PrepareTopK(const TopKJob& job, Workspace& workspace) {
  Launches launches;
  const int64_t lists = job.view.outer * job.view.inner;
  if (job.k == 0 || lists == 0) return launches;

  // The passes write to these two pairs of buffers in turn. No pass writes more than the one before
  // it, so each buffer is allocated only once.
  void* values[2] = {};
  void* positions[2] = {};
  MergeArgs pass = {.job = job, .positions = nullptr, .list_length = 1};
  for (int turn = 0;; turn ^= 1) {
    const int64_t length = pass.job.view.length;
    const int64_t merged = pass.list_length * MergeArgs::kListsMerged;
    const int64_t kept = std::min(merged, job.k);
    pass.out_length = length / merged * kept + std::min(length % merged, kept);
    if (length <= merged) break;

    if (values[turn] == nullptr) {
      ASSIGN_OR_RETURN(values[turn],
                       workspace.Scratch(lists * pass.out_length * SizeOf(job.dtype)));
      ASSIGN_OR_RETURN(positions[turn],
                       workspace.Scratch(lists * pass.out_length * sizeof(int64_t)));
    }
    pass.job.values = values[turn];
    pass.job.indices = static_cast<int64_t*>(positions[turn]);
    launches.emplace_back(std::bind_front(LaunchMerge, pass));

    pass.job.x = pass.job.values;
    pass.job.view.length = pass.out_length;
    pass.positions = pass.job.indices;
    pass.list_length = kept;
  }
  pass.job.values = job.values;
  pass.job.indices = job.indices;
  launches.emplace_back(std::bind_front(LaunchMerge, pass));
  return launches;
}

}  // namespace sparseops::cuda
