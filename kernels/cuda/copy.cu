#include "kernels/cuda/copy.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/piece.cuh"

namespace sparseops::cuda {
namespace {

// Thread map: one thread for each kBytes bytes of each row. Consecutive threads take consecutive
// pieces of a row, and then of the next row. Threads do not communicate.
template <int kBytes>
__global__ void __launch_bounds__(kBlockThreads) CopyKernel(CopyArgs args) {
  const int64_t pieces = args.bytes / kBytes;
  const int64_t row = ThreadIndex() / pieces;
  if (row >= args.rows) return;
  const int64_t offset = (ThreadIndex() - row * pieces) * kBytes;
  Store(args.to.Address(row) + offset, Load<Word<kBytes>, 1>(args.from.Address(row) + offset));
}

template <int kBytes>
cudaError_t LaunchCopyOf(const CopyArgs& args, cudaStream_t stream) {
  return Launch(CopyKernel<kBytes>, BlocksFor(args.rows * (args.bytes / kBytes)), args, stream);
}

}  // namespace

cudaError_t LaunchCopy(const CopyArgs& args, cudaStream_t stream) {
  if (args.alignment == kWideBytes) return LaunchCopyOf<kWideBytes>(args, stream);
  if (args.alignment >= 4) return LaunchCopyOf<4>(args, stream);
  return LaunchCopyOf<1>(args, stream);
}

cudaError_t LoadCopyKernel() {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, CopyKernel<kWideBytes>);
}

}  // namespace sparseops::cuda
