#include "kernels/cuda/bag_backward.h"

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/rows.h"

namespace sparseops::cuda {

absl::StatusOr<Launches> PrepareBagBackward(const BagBackwardJob& job, Workspace& workspace) {
  BagBackwardArgs args = {.row_count = job.rows.size(),
                          .dtype = job.dtype,
                          .dim = job.dim,
                          .gradients = job.gradients,
                          .out = job.out};
  UploadList uploads;
  AddRows(job.rows, uploads, &args.rows);
  AddBags(job.bags, uploads, &args.bags);
  RETURN_IF_ERROR(workspace.Upload(uploads));
  const auto launch = job.kind == BagBackwardJob::Kind::kDot ? LaunchDots : LaunchMaxShares;
  return Launches{std::bind_front(launch, args)};
}

}  // namespace sparseops::cuda
