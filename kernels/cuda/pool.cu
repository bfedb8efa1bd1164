#include "kernels/cuda/gather.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pool.h"

namespace sparseops::cuda {
namespace {

// Reduces `count` >= 1 adjacent elements in order. Neighbouring threads read far apart, so each
// takes whole 32-byte sectors where it can.
template <typename Rule, typename T>
__device__ __forceinline__ Piece<Widened<T>, 1> ReduceRun(int64_t address, int64_t count) {
  constexpr int kSize = sizeof(T);
  constexpr int kSectorBytes = 32;
  constexpr int kCount = kSectorBytes / kSize;
  const int64_t end = address + count * kSize;
  Widened<T> total = ToWidened(*Global<const T>(address));
  const auto add = [&total](T x) { total = Rule::Combine(total, ToWidened(x)); };
  for (address += kSize; address < end && address % kSectorBytes != 0; address += kSize) {
    add(*Global<const T>(address));
  }
  for (; address + kSectorBytes <= end; address += kSectorBytes) {
    const Piece<T, kCount> sector = Load<T, kCount>(address);
#pragma unroll
    for (int i = 0; i < kCount; ++i) add(sector.at[i]);
  }
  for (; address < end; address += kSize) add(*Global<const T>(address));
  return {total};
}

// Writes N columns of a bag's result, starting at column N * piece.
template <typename Rule, typename T, int N>
__device__ __forceinline__ void PoolPiece(const PoolTask& task, int64_t bag, int64_t piece) {
  using Out = Widened<T>;
  const int64_t begin = task.bags.Start(bag);
  const int64_t end = task.bags.Start(bag + 1);
  Piece<Out, N> result;
  if (begin == end) {
#pragma unroll
    for (int i = 0; i < N; ++i) result.at[i] = static_cast<Out>(task.fill);
  } else if (N == 1 && task.path == PoolPath::kRun) {
    result.at[0] = ReduceRun<Rule, T>(task.rows.layout.Address(begin), end - begin).at[0];
  } else {
    result = Gather<Rule, T, N>(task.rows, static_cast<const Out*>(task.weights), begin, end,
                                piece * sizeof(Piece<T, N>));
  }

  if constexpr (std::is_same_v<Rule, scalar::SumRule> && std::is_floating_point_v<Out>) {
    if (task.divisors != nullptr && begin != end) {
      const Out divisor = static_cast<const Out*>(task.divisors)[bag];
#pragma unroll
      for (int i = 0; i < N; ++i) result.at[i] = divisor == 0 ? 0 : result.at[i] / divisor;
    }
  }

  const int64_t out = task.out.Address(bag) + piece * sizeof(result);
  if (N == 1 || task.wide_out) {
    Store(out, result);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) Global<Out>(out)[i] = result.at[i];
  }
}

// Each block serves one task. Within a task, consecutive threads take consecutive pieces of a
// bag's result and then of the next bag's, so a warp reads whole rows. No thread needs another.
template <typename Rule, typename T>
__global__ void __launch_bounds__(kBlockThreads) PoolKernel(TaskGrid<PoolTask> grid) {
  const PoolTask& task = TaskOfBlock(grid);
  const int64_t thread = ThreadIndex(task.first_block);
  const int64_t bag = thread / task.threads_per_bag;
  if (bag >= task.bags.size) return;
  const int64_t piece = thread - bag * task.threads_per_bag;
  if (task.path == PoolPath::kWide) {
    PoolPiece<Rule, T, kWideCount<T>>(task, bag, piece);
  } else {
    PoolPiece<Rule, T, 1>(task, bag, piece);
  }
}

using Kernel = void (*)(TaskGrid<PoolTask>);

template <typename T>
Kernel FloatKernel(Reduction reduction) {
  return scalar::VisitReduction(reduction,
                                [](auto rule) -> Kernel { return PoolKernel<decltype(rule), T>; });
}

Kernel ChooseKernel(DType dtype, Reduction reduction) {
  if (dtype == DType::kInt32) return PoolKernel<scalar::SumRule, int32_t>;
  if (dtype == DType::kInt64) return PoolKernel<scalar::SumRule, int64_t>;
  if (dtype == DType::kFloat16) return FloatKernel<Float16>(reduction);
  if (dtype == DType::kBFloat16) return FloatKernel<BFloat16>(reduction);
  if (dtype == DType::kFloat64) return FloatKernel<double>(reduction);
  return FloatKernel<float>(reduction);
}

}  // namespace

cudaError_t LaunchPool(DType dtype, Reduction reduction, const TaskGrid<PoolTask>& grid,
                       cudaStream_t stream) {
  return Launch(ChooseKernel(dtype, reduction), grid.blocks, grid, stream);
}

}  // namespace sparseops::cuda
