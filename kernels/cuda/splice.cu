#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/search.cuh"
#include "kernels/cuda/splice.h"

namespace sparseops::cuda {
namespace {

constexpr int64_t kBlockElements = 8 * kBlockThreads;

// Thread map: one block for each kBlockElements elements of the output, however long the runs are.
// Thread t writes the block's elements t, t + kBlockThreads and so on. It searches for an element's
// run only when it has left the previous run. Threads do not communicate.
template <typename Bits>
__global__ void __launch_bounds__(kBlockThreads) SpliceKernel(SpliceArgs args) {
  const SpliceJob& job = args.job;
  const int64_t first = blockIdx.x * kBlockElements;
  const int64_t end = scalar::AtMost(first + kBlockElements, args.size);
  SpliceJob::Run run = {};
  int64_t start = 0;
  for (int64_t at = first + threadIdx.x; at < end; at += kBlockThreads) {
    if (at >= run.end) {
      const int64_t i = CountWhile(job.run_count, [&](int64_t r) { return job.runs[r].end <= at; });
      run = job.runs[i];
      start = i == 0 ? 0 : job.runs[i - 1].end;
    }
    static_cast<Bits*>(job.out)[at] = at - start < run.copied
                                          ? static_cast<const Bits*>(job.x)[run.from + at - start]
                                          : static_cast<Bits>(job.padding);
  }
}

}  // namespace

cudaError_t LaunchSplice(const SpliceArgs& args, cudaStream_t stream) {
  return VisitWidth(args.job.dtype, [&](auto bits) {
    return Launch(SpliceKernel<decltype(bits)>, CeilDiv(args.size, kBlockElements), args, stream);
  });
}

}  // namespace sparseops::cuda
