#include "kernels/cuda/splice.h"

#include "kernels/cuda/kernels.h"

namespace sparseops::cuda {

absl::StatusOr<Launches> PrepareSplice(const SpliceJob& job, Slot& slot) {
  SpliceArgs args = {job, job.size()};
  Parcel parcel;
  parcel.Add(job.runs, job.run_count, &args.job.runs);
  RETURN_IF_ERROR(slot.Upload(parcel));
  return Launches{std::bind_front(LaunchSplice, args)};
}

}  // namespace sparseops::cuda
