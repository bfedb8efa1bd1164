#include "kernels/cuda/map.h"

#include "kernels/cuda/kernels.h"

namespace sparseops::cuda {

absl::StatusOr<Launches> PrepareMap(const MapJob& job, Workspace& /*workspace*/) {
  const auto array = [](const MapJob::Array& from) {
    return MapArgs::Array{reinterpret_cast<int64_t>(from.data), from.dtype};
  };
  MapArgs args = {.rule = job.rule,
                  .dtype = job.dtype,
                  .layout = job.broadcast.layout(),
                  .out = array(job.out),
                  .constant = job.constant};
  for (int i = 0; i < kMaxOperands; ++i) args.operands[i] = array(job.operands[i]);
  return Launches{std::bind_front(LaunchMap, args)};
}

}  // namespace sparseops::cuda
