#include "kernels/cuda/gather.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/step.h"

namespace sparseops::cuda {
namespace {

using scalar::RowwiseAdagradRule;

template <typename T>
__device__ __forceinline__ const StepConstants<T>& ConstantsOf(const StepTask& task) {
  if constexpr (std::is_same_v<T, float>) {
    return task.float_constants;
  } else {
    return task.double_constants;
  }
}

// Calls `step(begin, end)` on each run of gradients that the row takes one step with.
template <typename Fn>
__device__ __forceinline__ void ForEachStep(const StepTask& task, int64_t row, Fn step) {
  const int64_t begin = task.groups.Start(row);
  const int64_t end = task.groups.Start(row + 1);
  const int64_t length = task.in_order ? 1 : end - begin;
  for (int64_t first = begin; first < end; first += length) step(first, first + length);
}

template <typename T, int N>
__device__ __forceinline__ Piece<T, N> SumGradients(const StepTask& task, int64_t begin,
                                                    int64_t end, int64_t offset) {
  return Gather<scalar::SumRule, T, N>(task.gradients, static_cast<const T*>(task.scales), begin,
                                       end, offset);
}

// Steps N columns of a row, starting at column N * piece.
template <typename Rule, typename T, int N>
__device__ __forceinline__ void StepPiece(const StepTask& task, int64_t row, int64_t piece) {
  const int64_t id = task.rows.Id(row);
  const int64_t offset = piece * sizeof(Piece<T, N>);
  Piece<T, N> weights = Load<T, N>(task.rows.layout.Address(id) + offset);
  Piece<T, N> slots[kMaxSlots] = {};
#pragma unroll
  for (int s = 0; s != Rule::kSlots; ++s) slots[s] = Load<T, N>(task.slots[s].Address(id) + offset);

  ForEachStep(task, row, [&](int64_t begin, int64_t end) {
    const Piece<T, N> gradient = SumGradients<T, N>(task, begin, end, offset);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      T state[kMaxSlots];
#pragma unroll
      for (int s = 0; s < kMaxSlots; ++s) state[s] = slots[s].at[i];
      Rule::Step(ConstantsOf<T>(task), gradient.at[i], weights.at[i], state);
#pragma unroll
      for (int s = 0; s < kMaxSlots; ++s) slots[s].at[i] = state[s];
    }
  });

  Store(task.rows.layout.Address(id) + offset, weights);
#pragma unroll
  for (int s = 0; s != Rule::kSlots; ++s) Store(task.slots[s].Address(id) + offset, slots[s]);
}

// Calls `fn(offset)` on the pieces of a row that belong to a lane. A lane has the same columns
// whatever N is, so that the bits of a row's sum of squares do not depend on its alignment.
template <typename T, int N, typename Fn>
__device__ __forceinline__ void ForEachPiece(const StepTask& task, int lane, Fn fn) {
  const int64_t bytes = task.dim * sizeof(T);
  const int64_t stride = task.threads_per_row * kWideBytes;
  for (int64_t first = lane * kWideBytes; first < bytes; first += stride) {
#pragma unroll 1
    for (int i = 0; i < kWideBytes && first + i < bytes; i += sizeof(Piece<T, N>)) fn(first + i);
  }
}

// The lanes of a row are in one warp. They add up their squares, the first lane turns the sum into
// a rate, and all step their own columns, whose gradients are by then in the cache.
template <typename T, int N>
__device__ __forceinline__ void StepRowwise(const StepTask& task, int64_t row, int lane) {
  const StepConstants<T>& constants = ConstantsOf<T>(task);
  const int lanes = static_cast<int>(task.threads_per_row);
  const unsigned team = (~0u >> (kWarpThreads - lanes)) << (threadIdx.x % kWarpThreads - lane);
  const int64_t id = task.rows.Id(row);
  const int64_t address = task.rows.layout.Address(id);

  ForEachStep(task, row, [&](int64_t begin, int64_t end) {
    T squares = 0;
    ForEachPiece<T, N>(task, lane, [&](int64_t offset) {
      const Piece<T, N> weights = Load<T, N>(address + offset);
      const Piece<T, N> gradient = SumGradients<T, N>(task, begin, end, offset);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        squares += RowwiseAdagradRule::Square(constants, gradient.at[i], weights.at[i]);
      }
    });
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      squares += __shfl_xor_sync(team, squares, distance, lanes);
    }

    T rate = 0;
    if (lane == 0) {
      T& accum = *Global<T>(task.slots[0].Address(id));
      rate = RowwiseAdagradRule::Rate(constants, squares / static_cast<T>(task.dim), accum);
    }
    rate = __shfl_sync(team, rate, 0, lanes);

    ForEachPiece<T, N>(task, lane, [&](int64_t offset) {
      Piece<T, N> weights = Load<T, N>(address + offset);
      const Piece<T, N> gradient = SumGradients<T, N>(task, begin, end, offset);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        RowwiseAdagradRule::Step(constants, rate, gradient.at[i], weights.at[i]);
      }
      Store(address + offset, weights);
    });
  });
}

template <typename Rule, typename T, int N>
__device__ __forceinline__ void StepPart(const StepTask& task, int64_t row, int64_t part) {
  if constexpr (std::is_same_v<Rule, RowwiseAdagradRule>) {
    StepRowwise<T, N>(task, row, static_cast<int>(part));
  } else {
    StepPiece<Rule, T, N>(task, row, part);
  }
}

// Each block serves one task. Within a task, consecutive threads take consecutive parts of a row
// and then of the next row. Rows are distinct, so every number has one owner and needs no atomics.
// Asking for few resident blocks stops ptxas from spilling to fit one more.
template <typename Rule, typename T>
__global__ void __launch_bounds__(kBlockThreads, sizeof(T) == 4 ? 3 : 2)
    StepKernel(TaskGrid<StepTask> grid) {
  const StepTask& task = TaskOfBlock(grid);
  const int64_t thread = ThreadIndex(task.first_block);
  const int64_t row = thread / task.threads_per_row;
  if (row >= task.groups.size) return;
  const int64_t part = thread - row * task.threads_per_row;
  if (task.wide) {
    StepPart<Rule, T, kWideCount<T>>(task, row, part);
  } else {
    StepPart<Rule, T, 1>(task, row, part);
  }
}

using Kernel = void (*)(TaskGrid<StepTask>);

template <typename T>
Kernel ChooseKernel(StepRule rule) {
  return scalar::VisitStepRule(
      rule, [](auto chosen) -> Kernel { return StepKernel<decltype(chosen), T>; });
}

}  // namespace

cudaError_t LaunchStep(DType dtype, StepRule rule, const TaskGrid<StepTask>& grid,
                       cudaStream_t stream) {
  const Kernel kernel =
      dtype == DType::kFloat64 ? ChooseKernel<double>(rule) : ChooseKernel<float>(rule);
  return Launch(kernel, grid.blocks, grid, stream);
}

}  // namespace sparseops::cuda
