#include "kernels/cuda/copy.h"

#include <algorithm>

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/rows.h"

namespace sparseops::cuda {

absl::StatusOr<Launches> PrepareCopy(const CopyJob& job, Workspace& workspace) {
  CopyArgs args = {
      .rows = job.from.size(),
      .bytes = job.bytes,
      .alignment = std::min(Alignment(job.from, job.bytes), Alignment(job.to, job.bytes))};
  UploadList uploads;
  AddRows(job.from, uploads, &args.from);
  AddRows(job.to, uploads, &args.to);
  RETURN_IF_ERROR(workspace.Upload(uploads));
  return Launches{std::bind_front(LaunchCopy, args)};
}

}  // namespace sparseops::cuda
