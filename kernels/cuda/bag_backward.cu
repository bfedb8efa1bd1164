#include "kernels/cuda/bag_backward.h"
#include "kernels/cuda/piece.cuh"
#include "kernels/cuda/search.cuh"
#include "kernels/cuda/team.cuh"
#include "kernels/rules/bag_backward.h"

namespace sparseops::cuda {
namespace {

// Thread map: one thread for each column of each bag, with consecutive threads on consecutive
// columns. A thread reads its column in all the bag's rows to find the maximum, and then writes
// each row's share of the gradient. Threads do not communicate.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads) MaxShareKernel(BagBackwardArgs args) {
  using Number = Widened<T>;
  const int64_t bag = ThreadIndex() / args.dim;
  if (bag >= args.bags.size || args.bags.Start(bag) == args.bags.Start(bag + 1)) return;
  const int64_t column = ThreadIndex() - bag * args.dim;
  scalar::RouteToMax(
      args.bags.Start(bag), args.bags.Start(bag + 1), args.gradients.Row<Number>(bag)[column],
      [&](int64_t i) { return ToWidened(Global<const T>(args.rows.Address(i))[column]); },
      [&](int64_t i, Number share) { args.out.Row<Number>(i)[column] = share; });
}

// Thread map: one team (1 to 32 lanes of a warp) for each row. Each lane finds the row's bag by
// binary search, and multiplies the columns lane, lane + team size and so on. The team adds up by
// shuffles, and lane 0 writes the result.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads) DotKernel(BagBackwardArgs args) {
  using Number = Widened<T>;
  const Team team = Team::OfSize(TeamSize(args.dim));
  if (team.index >= args.row_count) return;
  const int64_t bag =
      CountWhile(args.bags.size, [&](int64_t b) { return args.bags.Start(b + 1) <= team.index; });
  const T* row = Global<const T>(args.rows.Address(team.index));
  const Number* gradient = args.gradients.Row<Number>(bag);
  Number dot = 0;
  for (int64_t j = team.lane; j < args.dim; j += team.size) dot += ToWidened(row[j]) * gradient[j];
  dot = team.Combine<scalar::PlusRule>(dot);
  if (team.lane == 0) *args.out.Row<Number>(team.index) = dot;
}

template <typename KernelOf>
cudaError_t LaunchForFloats(KernelOf kernel_of, int64_t threads, const BagBackwardArgs& args,
                            cudaStream_t stream) {
  return VisitDType(args.dtype, [&](auto type) {
    if constexpr (kFloatTypes.contains(kDTypeOf<decltype(type)>)) {
      return Launch(kernel_of(type), BlocksFor(threads), args, stream);
    } else {
      return cudaErrorInvalidValue;
    }
  });
}

}  // namespace

cudaError_t LaunchMaxShares(const BagBackwardArgs& args, cudaStream_t stream) {
  return LaunchForFloats([](auto type) { return &MaxShareKernel<decltype(type)>; },
                         args.bags.size * args.dim, args, stream);
}

cudaError_t LaunchDots(const BagBackwardArgs& args, cudaStream_t stream) {
  return LaunchForFloats([](auto type) { return &DotKernel<decltype(type)>; },
                         args.row_count * TeamSize(args.dim), args, stream);
}

}  // namespace sparseops::cuda
