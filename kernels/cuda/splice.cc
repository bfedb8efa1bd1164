#include "kernels/cuda/splice.h"

#include "kernels/cuda/kernels.h"

namespace sparseops::cuda {

absl::StatusOr<Launches> PrepareSplice(const SpliceJob& job, Workspace& workspace) {
  SpliceArgs args = {job, job.size()};
  UploadList uploads;
  uploads.Add(job.runs, job.run_count, &args.job.runs);
  RETURN_IF_ERROR(workspace.Upload(uploads));
  return Launches{std::bind_front(LaunchSplice, args)};
}

}  // namespace sparseops::cuda
