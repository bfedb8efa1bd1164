#include "kernels/cuda/gather.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pool.h"
#include "kernels/rules/aligned_layout.h"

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

// A reader (see gather.cuh) that gets N codes of a quantized row, with the row's scale and bias.
template <int kBits, int N>
struct CodeReader {
  using Number = float;
  using Header = std::conditional_t<kBits == 8, float, Float16>;
  static constexpr int kCount = N;
  static constexpr int kWords = N * kBits / 32;
  struct Fetched {
    Piece<uint32_t, kWords> codes;
    Piece<Header, 2> header;
  };

  int64_t offset;
  int64_t code_bytes;

  __device__ __forceinline__ Fetched Fetch(int64_t row) const {
    const auto codes = Load<uint32_t, kWords>(row + offset);
    if constexpr (sizeof(codes) == 2 * sizeof(Header)) {
      return {codes, Load<Header, 2>(row + code_bytes)};
    } else {  // the scale and the bias are not aligned for a single load
      const Header* header = Global<const Header>(row + code_bytes);
      return {codes, {{header[0], header[1]}}};
    }
  }
  static __device__ __forceinline__ float Value(const Fetched& fetched, int i) {
    const uint32_t code = (fetched.codes.at[i * kBits / 32] >> (i * kBits % 32)) % (1 << kBits);
    // Converting an integer to a float is slow on a GPU. Instead, the code is placed in the low
    // bits of the float 2^23, which gives 2^23 + code.
    return scalar::Decode(CopyBits<float>(code | 0x4b000000) - 0x1p23f,
                          {ToWidened(fetched.header.at[0]), ToWidened(fetched.header.at[1])});
  }
};

// Stands for the element type of quantized rows.
template <int kBits>
struct Codes {};

// Computes and writes one thread's columns of a bag's result. They start at column Reader::kCount *
// piece.
template <typename Rule, typename T, typename Reader>
__device__ __forceinline__ void PoolPiece(const PoolTask& task, Reader reader, int64_t bag,
                                          int64_t piece) {
  using Out = typename Reader::Number;
  constexpr int kCount = Reader::kCount;
  const int64_t begin = task.bags.Start(bag);
  const int64_t end = task.bags.Start(bag + 1);
  Piece<Out, kCount> result;
  if (begin == end) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) result.at[i] = static_cast<Out>(task.fill);
  } else if (kCount == 1 && task.path == PoolPath::kRun) {
    if constexpr (kCount == 1)
      result = ReduceRun<Rule, T>(task.rows.layout.Address(begin), end - begin);
  } else {
    result = Gather<Rule>(reader, task.rows, static_cast<const Out*>(task.weights), begin, end);
  }

  if constexpr (std::is_same_v<Rule, scalar::SumRule> && std::is_floating_point_v<Out>) {
    if (task.divisors != nullptr && begin != end) {
      const Out divisor = static_cast<const Out*>(task.divisors)[bag];
#pragma unroll
      for (int i = 0; i < kCount; ++i) result.at[i] = divisor == 0 ? 0 : result.at[i] / divisor;
    }
  }

  const int64_t out = task.out.Address(bag) + piece * sizeof(result);
  // Fewer than kCount columns are left where a row's codes end in padding.
  const int64_t columns = task.dim - piece * kCount;
  if (kCount == 1 || (task.wide_out && columns >= kCount)) {
    Store(out, result);
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < columns) Global<Out>(out)[i] = result.at[i];
    }
  }
}

template <typename Rule, bool kWide, typename T>
__device__ __forceinline__ void PoolPart(T /*type*/, const PoolTask& task, int64_t bag,
                                         int64_t piece) {
  constexpr int kCount = kWide ? kWideCount<T> : 1;
  const PlainReader<T, kCount> reader = {piece * kCount * int64_t{sizeof(T)}};
  PoolPiece<Rule, T>(task, reader, bag, piece);
}

template <typename Rule, bool kWide, int kBits>
__device__ __forceinline__ void PoolPart(Codes<kBits> /*type*/, const PoolTask& task, int64_t bag,
                                         int64_t piece) {
  if constexpr (kWide || kBits == 8) {  // int4 rows are always aligned for the wide path
    constexpr int kCount = kWide ? kWideCodes : kWideCodes / 2;
    const CodeReader<kBits, kCount> reader = {piece * (kCount * kBits / 8),
                                              AlignedLayout(kBits, task.dim).code_bytes()};
    PoolPiece<Rule, void>(task, reader, bag, piece);
  }
}

// Thread map: each block belongs to one task, and each bag gets task.threads_per_bag threads. A
// thread owns one piece of columns (see PoolPath), and reduces it over all the rows of its bag.
// Consecutive threads own consecutive pieces, so a warp reads whole rows. Threads do not
// communicate.
template <typename Rule, typename T>
__global__ void __launch_bounds__(kBlockThreads) PoolKernel(TaskGrid<PoolTask> grid) {
  const PoolTask& task = TaskOfBlock(grid);
  const int64_t thread = ThreadIndex(task.first_block);
  const int64_t bag = thread / task.threads_per_bag;
  if (bag >= task.bags.size) return;
  const int64_t piece = thread - bag * task.threads_per_bag;
  if (task.path == PoolPath::kWide) {
    PoolPart<Rule, true>(T{}, task, bag, piece);
  } else {
    PoolPart<Rule, false>(T{}, task, bag, piece);
  }
}

using Kernel = void (*)(TaskGrid<PoolTask>);

template <typename T>
Kernel FloatKernel(Reduction reduction) {
  return scalar::VisitReduction(reduction,
                                [](auto rule) -> Kernel { return PoolKernel<decltype(rule), T>; });
}

Kernel ChooseKernel(DType dtype, int code_bits, Reduction reduction) {
  if (code_bits == 8) return FloatKernel<Codes<8>>(reduction);
  if (code_bits == 4) return FloatKernel<Codes<4>>(reduction);
  if (dtype == DType::kInt32) return PoolKernel<scalar::SumRule, int32_t>;
  if (dtype == DType::kInt64) return PoolKernel<scalar::SumRule, int64_t>;
  if (dtype == DType::kFloat16) return FloatKernel<Float16>(reduction);
  if (dtype == DType::kBFloat16) return FloatKernel<BFloat16>(reduction);
  if (dtype == DType::kFloat64) return FloatKernel<double>(reduction);
  return FloatKernel<float>(reduction);
}

}  // namespace

cudaError_t LaunchPool(PoolKind kind, const TaskGrid<PoolTask>& grid, cudaStream_t stream) {
  return Launch(std::apply(ChooseKernel, kind), grid.blocks, grid, stream);
}

}  // namespace sparseops::cuda
