#include "kernels/cuda/gather.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/step.h"
#include "kernels/rules/rounding.h"
#include "kernels/rules/row_sum.h"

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

// Calls `step(begin, end)` once for each optimizer step of the row, with the range of gradients to
// sum for that step.
template <typename Fn>
__device__ __forceinline__ void ForEachStep(const StepTask& task, int64_t row, Fn step) {
  const int64_t begin = task.groups.Start(row);
  const int64_t end = task.groups.Start(row + 1);
  const int64_t length = task.in_order ? 1 : end - begin;
  for (int64_t first = begin; first < end; first += length) step(first, first + length);
}

template <typename T, int N>
__device__ __forceinline__ Piece<T, N> SumGradients(const StepTask& task, int64_t begin,
                                                    int64_t end, int64_t column) {
  return Gather<scalar::SumRule>(PlainReader<T, N>{column * int64_t{sizeof(T)}}, task.gradients,
                                 static_cast<const T*>(task.scales), begin, end);
}

// Reads and writes N weights of a row. All the threads of a block agree on whether rows are stored
// in 16 bits, so a branch costs little, and it saves two more kernels for each rule.
template <typename T, int N>
struct Weights {
  const StepTask& task;
  int64_t row;
  int64_t address;  // of the row
  int64_t column;

  __device__ __forceinline__ Piece<T, N> Read() const {
    if constexpr (std::is_same_v<T, float>) {
      if (task.row_dtype == DType::kFloat16) return ReadAs<Float16>();
      if (task.row_dtype == DType::kBFloat16) return ReadAs<BFloat16>();
    }
    return ReadAs<T>();
  }

  // `gradient` is the position of the first gradient of this step.
  __device__ __forceinline__ void Write(Piece<T, N> values, int64_t gradient) const {
    if constexpr (std::is_same_v<T, float>) {
      if (task.row_dtype == DType::kFloat16) return WriteAs<Float16>(values, gradient);
      if (task.row_dtype == DType::kBFloat16) return WriteAs<BFloat16>(values, gradient);
    }
    Store(address + column * sizeof(T), values);
  }

  template <typename Stored>
  __device__ __forceinline__ Piece<T, N> ReadAs() const {
    const Piece<Stored, N> stored = Load<Stored, N>(address + column * sizeof(Stored));
    Piece<T, N> values;
#pragma unroll
    for (int i = 0; i < N; ++i) values.at[i] = ToWidened(stored.at[i]);
    return values;
  }

  template <typename Half>
  __device__ __forceinline__ void WriteAs(Piece<T, N> values, int64_t gradient) const {
    const int64_t earlier_steps = gradient - task.groups.Start(row);
    const scalar::RowNoise noise = {task.salts[row],
                                    static_cast<uint32_t>(earlier_steps * task.dim)};
    Piece<uint16_t, N> stored;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      stored.at[i] = scalar::RoundAtRandom<Half>(values.at[i], noise.At(column + i));
    }
    Store(address + column * sizeof(Half), stored);
  }
};

// Steps N columns of a row, starting at column N * piece.
template <typename Rule, typename T, int N>
__device__ __forceinline__ void StepPiece(const StepTask& task, int64_t row, int64_t piece) {
  const int64_t id = task.rows.Id(row);
  const int64_t offset = piece * sizeof(Piece<T, N>);
  const Weights<T, N> stored = {task, row, task.rows.layout.Address(id), piece * N};
  Piece<T, N> slots[kMaxSlots] = {};
#pragma unroll
  for (int s = 0; s != Rule::kColumnSlots; ++s)
    slots[s] = Load<T, N>(task.slots[s].Address(id) + offset);

  ForEachStep(task, row, [&](int64_t begin, int64_t end) {
    Piece<T, N> weights = stored.Read();
    const Piece<T, N> gradient = SumGradients<T, N>(task, begin, end, stored.column);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      T state[kMaxSlots];
#pragma unroll
      for (int s = 0; s < kMaxSlots; ++s) state[s] = slots[s].at[i];
      Rule::Step(ConstantsOf<T>(task), gradient.at[i], weights.at[i], state);
#pragma unroll
      for (int s = 0; s < kMaxSlots; ++s) slots[s].at[i] = state[s];
    }
    stored.Write(weights, begin);
  });

#pragma unroll
  for (int s = 0; s != Rule::kColumnSlots; ++s) Store(task.slots[s].Address(id) + offset, slots[s]);
}

// Calls `fn(column)` for each piece of a row that belongs to a lane. A lane owns kWideCount<T> of
// the partial sums that row_sum.h describes, and so has the same columns whatever N is.
template <typename T, int N, typename Fn>
__device__ __forceinline__ void ForEachPiece(const StepTask& task, int lane, Fn fn) {
  static_assert(kRowSums<T> == kWarpThreads * kWideCount<T>);
  for (int64_t first = lane * kWideCount<T>; first < task.dim; first += kRowSums<T>) {
#pragma unroll 1
    for (int i = 0; i < kWideCount<T> && first + i < task.dim; i += N) fn(first + i);
  }
}

// Steps a row with row-wise Adagrad. The row's lanes, which are in one warp, add up their squares
// by shuffles. Lane 0 turns the sum into a rate and broadcasts it. Then each lane steps its own
// columns, whose gradients are by now in the cache.
template <typename T, int N>
__device__ __forceinline__ void StepRowwise(const StepTask& task, int64_t row, int lane) {
  constexpr int kSums = kWideCount<T>;
  const StepConstants<T>& constants = ConstantsOf<T>(task);
  const int lanes = static_cast<int>(task.threads_per_row);
  const unsigned team = (~0u >> (kWarpThreads - lanes)) << (threadIdx.x % kWarpThreads - lane);
  const int64_t id = task.rows.Id(row);
  const int64_t address = task.rows.layout.Address(id);

  ForEachStep(task, row, [&](int64_t begin, int64_t end) {
    Piece<T, kSums> sums = {};
    ForEachPiece<T, N>(task, lane, [&](int64_t column) {
      const Piece<T, N> weights = Weights<T, N>{task, row, address, column}.Read();
      const Piece<T, N> gradient = SumGradients<T, N>(task, begin, end, column);
#pragma unroll
      for (int i = 0; i < kSums; ++i) {
        const T square =
            RowwiseAdagradRule::Square(constants, gradient.at[i % N], weights.at[i % N]);
        sums.at[i] += N == kSums || i == (column & (kSums - 1)) ? square : 0;
      }
    });
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
#pragma unroll
      for (int i = 0; i < kSums; ++i) {
        sums.at[i] += __shfl_xor_sync(team, sums.at[i], distance, lanes);
      }
    }
    T squares = sums.at[0] + sums.at[kSums / 2];
    if constexpr (kSums == 4) squares += sums.at[1] + sums.at[3];

    T rate = 0;
    if (lane == 0) {
      T& accum = *Global<T>(task.slots[0].Address(id));
      rate = RowwiseAdagradRule::Rate(constants, squares / static_cast<T>(task.dim), accum);
    }
    rate = __shfl_sync(team, rate, 0, lanes);

    ForEachPiece<T, N>(task, lane, [&](int64_t column) {
      const Weights<T, N> stored = {task, row, address, column};
      Piece<T, N> weights = stored.Read();
      const Piece<T, N> gradient = SumGradients<T, N>(task, begin, end, column);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        RowwiseAdagradRule::Step(constants, rate, gradient.at[i], weights.at[i]);
      }
      stored.Write(weights, begin);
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

// Thread map: each block belongs to one task, and each row gets task.threads_per_row consecutive
// threads. A thread owns a piece of the row's columns: it sums the gradients there, and steps those
// weights and their slots. Only row-wise Adagrad communicates (see StepRowwise). Rows are distinct,
// so every number has one owner and no atomics are needed.
//
// The launch bounds ask for few resident blocks, which stops ptxas from spilling registers to fit
// one more.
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
