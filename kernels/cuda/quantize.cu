#include "kernels/cuda/quantize.h"
#include "kernels/cuda/team.cuh"

namespace sparseops::cuda {
namespace {

// Thread map: one team (1 to 32 lanes of a warp) for each row. The team finds the row's minimum and
// maximum by shuffles. Each lane then encodes the bytes lane, lane + team size and so on, and lane
// 0 writes the scale and the bias.
__global__ void __launch_bounds__(kBlockThreads) QuantizeKernel(QuantizeJob job) {
  const QuantizedLayout layout = job.layout;
  const Team team = Team::OfSize(TeamSize(layout.dim));
  if (team.index >= job.rows) return;
  const float* x = job.values + team.index * layout.dim;
  uint8_t* row = job.packed + team.index * layout.row_bytes();
  const float low = TeamReduce<ReduceRule::kMin>(team, x, layout.dim, 1);
  const float high = TeamReduce<ReduceRule::kMax>(team, x, layout.dim, 1);
  const RowEncoding encoding = layout.Fit(low, high);
  for (int64_t byte = team.lane; byte < layout.code_bytes(); byte += team.size) {
    row[byte] = scalar::CodeByte(layout, encoding, x, byte);
  }
  if (team.lane != 0) return;
  layout.WriteScale(row, encoding.stored);
  job.unfit[team.index] = !encoding.fits();
}

// Thread map: one thread for each value of the output, in order. Threads do not communicate.
__global__ void __launch_bounds__(kBlockThreads) DequantizeKernel(DequantizeJob job) {
  const QuantizedLayout layout = job.layout;
  const int64_t i = ThreadIndex() / layout.dim;
  if (i >= job.rows) return;
  const uint8_t* row = job.packed + i * layout.row_bytes();
  const float code = layout.ReadCode(row, ThreadIndex() - i * layout.dim);
  job.values[ThreadIndex()] = scalar::Decode(code, layout.ReadScale(row));
}

}  // namespace

cudaError_t LaunchQuantize(const QuantizeJob& job, cudaStream_t stream) {
  return Launch(QuantizeKernel, BlocksFor(job.rows * TeamSize(job.layout.dim)), job, stream);
}

cudaError_t LaunchDequantize(const DequantizeJob& job, cudaStream_t stream) {
  return Launch(DequantizeKernel, BlocksFor(job.rows * job.layout.dim), job, stream);
}

}  // namespace sparseops::cuda
