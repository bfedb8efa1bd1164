// The CUDA Map kernel. There is one kernel for each dtype, and it contains every rule. All threads
// take the same branches to the rule and to the conversions, which costs little beside the memory
// traffic and keeps the binary small.
#include <utility>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/map.h"
#include "kernels/cuda/piece.cuh"
#include "kernels/rules/map.h"

namespace sparseops::cuda {
namespace {

using scalar::Convert;
using scalar::ValueOf;

// Returns whether the N elements from `offset` on are aligned for the widest loads and stores.
template <int N>
__device__ __forceinline__ bool IsAligned(MapArgs::Array array, int64_t offset) {
  const int64_t width = SizeOf(array.dtype);
  return ((array.address + offset * width) & (width * N - 1) & (kWideBytes - 1)) == 0;
}

// Returns the offset in an operand of the value that belongs to an element of the result.
__device__ __forceinline__ int64_t Offset(const BroadcastLayout& layout, int operand,
                                          int64_t element) {
  if (layout.sizes[operand] == layout.size) return element;
  int64_t offset = 0;
#pragma unroll 1
  for (int axis = 0; axis < layout.rank - 1; ++axis) {
    const int64_t outer = element / layout.dims[axis];
    offset += (element - outer * layout.dims[axis]) * layout.strides[operand][axis];
    element = outer;
  }
  return offset + element * layout.strides[operand][layout.rank - 1];
}

// Loads N elements and converts them to V. IsAligned<N> must hold for `offset`.
template <typename V, int N>
__device__ __forceinline__ Piece<V, N> LoadAs(MapArgs::Array array, int64_t offset) {
  return VisitDType(array.dtype, [&](auto type) {
    using Stored = decltype(type);
    const auto stored = Load<Stored, N>(array.address + offset * sizeof(Stored));
    Piece<V, N> values;
#pragma unroll
    for (int i = 0; i < N; ++i) values.at[i] = Convert<V>(stored.at[i]);
    return values;
  });
}

template <typename V, int N>
__device__ __forceinline__ Piece<V, N> Repeated(V value) {
  Piece<V, N> values;
#pragma unroll
  for (int i = 0; i < N; ++i) values.at[i] = value;
  return values;
}

// Returns an operand's values for the N elements of the result from `first` on.
template <typename V, int N>
__device__ __forceinline__ Piece<V, N> Read(const MapArgs& args, int operand, int64_t first) {
  const MapArgs::Array array = args.operands[operand];
  if (array.address == 0) {
    V constant;
    memcpy(&constant, &args.constant, sizeof(constant));
    return Repeated<V, N>(constant);
  }
  const BroadcastLayout& layout = args.layout;
  const int64_t offset = Offset(layout, operand, first);
  const bool one_row = layout.rank == 1 || layout.sizes[operand] == layout.size;
  if (one_row ? first + N <= layout.size : first % layout.dims[0] + N <= layout.dims[0]) {
    if (layout.strides[operand][0] == 0) return Repeated<V, N>(LoadAs<V, 1>(array, offset).at[0]);
    if (IsAligned<N>(array, offset)) return LoadAs<V, N>(array, offset);
  }
  Piece<V, N> values = {};
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (first + i >= layout.size) break;
    values.at[i] = LoadAs<V, 1>(array, Offset(layout, operand, first + i)).at[0];
  }
  return values;
}

template <typename V, int N>
__device__ __forceinline__ void Write(const MapArgs& args, int64_t first, Piece<V, N> values) {
  VisitDType(args.out.dtype, [&](auto type) {
    using Stored = decltype(type);
    Piece<Stored, N> stored;
#pragma unroll
    for (int i = 0; i < N; ++i) stored.at[i] = Convert<Stored>(values.at[i]);
    const int64_t address = args.out.address + first * sizeof(Stored);
    if (first + N <= args.layout.size && IsAligned<N>(args.out, first)) {
      Store(address, stored);
      return;
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (first + i < args.layout.size)
        Store<Stored, 1>(address + i * sizeof(Stored), {{stored.at[i]}});
    }
  });
}

// Applies the rule to N elements. A comparison's result is held as 0 or 1 until it is stored.
template <typename Rule, typename T, typename V, int N, size_t... kOperand>
__device__ __forceinline__ void Apply(const Piece<V, N>* in, Piece<V, N>& out,
                                      std::index_sequence<kOperand...> /*operands*/) {
  if constexpr (kRuleTakes<Rule, T> && kIsComplex<Rule>) {
#pragma unroll
    for (int i = 0; i < N; i += 2) {
      const auto result = Rule::Apply(Complex<V>{in[kOperand].at[i], in[kOperand].at[i + 1]}...);
      out.at[i] = result.re;
      out.at[i + 1] = result.im;
    }
  } else if constexpr (kRuleTakes<Rule, T>) {
#pragma unroll
    for (int i = 0; i < N; ++i) out.at[i] = Rule::Apply(in[kOperand].at[i]...);
  }
}

// Thread map: one thread for each N consecutive elements of the result, so a warp writes one
// contiguous range. Threads do not communicate.
template <typename T, int N, typename... Rules>
__global__ void __launch_bounds__(kBlockThreads) MapKernel(MapArgs args) {
  using V = ValueOf<T>;
  const int64_t first = ThreadIndex() * N;
  if (first >= args.layout.size) return;
  Piece<V, N> in[kMaxOperands];
#pragma unroll
  for (int i = 0; i < kMaxOperands; ++i) in[i] = Read<V, N>(args, i, first);
  Piece<V, N> out = {};
  (void)((args.rule == kMapRule<Rules> &&
          (Apply<Rules, T>(in, out, std::make_index_sequence<kArity<Rules>>()), true)) ||
         ...);
  Write(args, first, out);
}

template <typename T, int N, typename... Rules>
cudaError_t LaunchMapOf(RuleList<Rules...> /*rules*/, const MapArgs& args, cudaStream_t stream) {
  return Launch(MapKernel<T, N, Rules...>, BlocksFor(CeilDiv(args.layout.size, N)), args, stream);
}

}  // namespace

// A thread handles 16 bytes of the result, or of the operands if the result has another type.
cudaError_t LaunchMap(const MapArgs& args, cudaStream_t stream) {
  const DType stored = Widen(args.out.dtype) == args.dtype ? args.out.dtype : args.dtype;
  return VisitDType(stored, [&](auto type) {
    using Stored = decltype(type);
    return LaunchMapOf<Widened<Stored>, kWideCount<Stored>>(scalar::MapRules(), args, stream);
  });
}

}  // namespace sparseops::cuda
