#include "kernels/cuda/copy.h"

#include <algorithm>

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/rows.h"

namespace sparseops::cuda {

absl::StatusOr<Launches> PrepareCopy(const CopyJob& job, Slot& slot) {
  CopyArgs args = {
      .rows = job.from.size(),
      .bytes = job.bytes,
      .alignment = std::min(Alignment(job.from, job.bytes), Alignment(job.to, job.bytes))};
  Parcel parcel;
  AddRows(job.from, parcel, &args.from);
  AddRows(job.to, parcel, &args.to);
  RETURN_IF_ERROR(slot.Upload(parcel));
  return Launches{std::bind_front(LaunchCopy, args)};
}

}  // namespace sparseops::cuda
