#include "kernels/cuda/reduce.h"
#include "kernels/cuda/team.cuh"

namespace sparseops::cuda {
namespace {

// A team shares a result only if the reduced axis is the last one. In both cases, consecutive
// threads then read consecutive values.
SPARSEOPS_HD int ThreadsPerResult(const ReduceJob& job) {
  return job.view.inner == 1 ? TeamSize(job.view.length) : 1;
}

// Thread map: one team of ThreadsPerResult lanes for each element of the output. The lanes take
// turns with the values of its piece and combine their totals by shuffles, and lane 0 writes the
// result.
template <ReduceRule kRule, typename T>
__global__ void __launch_bounds__(kBlockThreads) ReduceKernel(ReduceJob job) {
  const AxisView view = job.view;
  const Team team = Team::OfSize(ThreadsPerResult(job));
  const int64_t row = team.index / view.inner;
  const int64_t outer = row / job.pieces();
  if (outer >= view.outer) return;
  const int64_t start = (row - outer * job.pieces()) * job.piece_length();
  const int64_t column = team.index - row * view.inner;
  const T* x = static_cast<const T*>(job.x) + (outer * view.length + start) * view.inner + column;
  const int64_t length = scalar::AtMost(view.length - start, job.piece_length());
  const T result = TeamReduce<kRule>(team, x, length, view.inner);
  if (team.lane == 0) static_cast<T*>(job.out)[team.index] = result;
}

template <typename T>
cudaError_t LaunchReduceOf(const ReduceJob& job, cudaStream_t stream) {
  const int64_t threads = job.view.outer * job.pieces() * job.view.inner * ThreadsPerResult(job);
  return VisitReduceRule(job.rule, [&](auto rule) {
    constexpr ReduceRule kRule = decltype(rule)::value;
    if constexpr (KernelTypes(kRule).contains(kDTypeOf<T>)) {
      return Launch(ReduceKernel<kRule, T>, BlocksFor(threads), job, stream);
    } else {
      return cudaErrorInvalidValue;
    }
  });
}

}  // namespace

cudaError_t LaunchReduce(const ReduceJob& job, cudaStream_t stream) {
  return VisitDType(job.dtype,
                    [&](auto type) { return LaunchReduceOf<decltype(type)>(job, stream); });
}

}  // namespace sparseops::cuda
