#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/search.cuh"
#include "kernels/cuda/top_k.h"
#include "kernels/rules/math.h"
#include "kernels/rules/top_k.h"

namespace sparseops::cuda {
namespace {

using scalar::AtMost;

// Thread map: one thread for each input value. By a binary search of each list in its group, the
// thread counts the values that come before its own. That count is the value's position in the
// merged list, and the thread writes it there if it is below k. Threads do not communicate.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads) MergeKernel(MergeArgs args) {
  const TopKJob& job = args.job;
  const int64_t length = job.view.length;
  const int64_t inner = job.view.inner;
  const int64_t element = ThreadIndex();
  const int64_t outer = element / inner / length;
  if (outer >= job.view.outer) return;
  const int64_t own = element / inner % length;
  const T* x = static_cast<const T*>(job.x) + (element - own * inner);
  const uint64_t rank = RankOf(x[own * inner], job.largest);

  const int64_t merged = args.list_length * MergeArgs::kListsMerged;
  const int64_t group = own / merged;
  const int64_t end = AtMost((group + 1) * merged, length);
  int64_t position = 0;
  for (int64_t start = group * merged; start < end; start += args.list_length) {
    position += CountWhile(AtMost(args.list_length, end - start), [&](int64_t i) {
      const uint64_t other = RankOf(x[(start + i) * inner], job.largest);
      return other > rank || (other == rank && start + i < own);
    });
    if (position >= job.k) return;
  }

  position += outer * args.out_length + group * AtMost(merged, job.k);
  const int64_t to = position * inner + element % inner;
  static_cast<T*>(job.values)[to] = x[own * inner];
  job.indices[to] = args.positions != nullptr ? args.positions[element] : own;
}

template <typename T>
cudaError_t LaunchMergeOf(const MergeArgs& args, cudaStream_t stream) {
  if constexpr (std::is_same_v<T, BoolByte>) {
    return cudaErrorInvalidValue;
  } else {
    const AxisView view = args.job.view;
    return Launch(MergeKernel<T>, BlocksFor(view.outer * view.length * view.inner), args, stream);
  }
}

}  // namespace

cudaError_t LaunchMerge(const MergeArgs& args, cudaStream_t stream) {
  return VisitDType(args.job.dtype,
                    [&](auto type) { return LaunchMergeOf<decltype(type)>(args, stream); });
}

}  // namespace sparseops::cuda
