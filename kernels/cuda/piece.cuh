// Loads and stores several adjacent elements with one instruction.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <type_traits>

#include "kernels/core/dtype.h"
#include "kernels/cuda/grid.h"

namespace sparseops::cuda {

// The number of elements in the widest load.
template <typename T>
inline constexpr int kWideCount = kWideBytes / sizeof(T);

// N adjacent elements in registers. Index them only in unrolled loops, or the compiler moves them
// to local memory.
template <typename T, int N>
struct Piece {
  T at[N];
};

// The widest machine word that evenly divides `kBytes` bytes.
template <int kBytes>
using Word = std::conditional_t<
    kBytes % 16 == 0, uint4,
    std::conditional_t<kBytes == 8, uint64_t,
                       std::conditional_t<kBytes == 4, uint32_t,
                                          std::conditional_t<kBytes == 2, uint16_t, uint8_t>>>>;

// Turns an address into a pointer, and tells the compiler that it points to global memory.
template <typename T>
__device__ __forceinline__ T* Global(int64_t address) {
  return static_cast<T*>(__cvta_global_to_generic(address));
}

// For Load and Store, `address` must be a multiple of the piece's size, or of kWideBytes if that is
// smaller.
template <typename T, int N>
__device__ __forceinline__ Piece<T, N> Load(int64_t address) {
  using W = Word<sizeof(T) * N>;
  constexpr int kWords = sizeof(T) * N / sizeof(W);
  Piece<W, kWords> words;
#pragma unroll
  for (int i = 0; i < kWords; ++i) words.at[i] = Global<const W>(address)[i];
  return CopyBits<Piece<T, N>>(words);
}

template <typename T, int N>
__device__ __forceinline__ void Store(int64_t address, Piece<T, N> piece) {
  using W = Word<sizeof(T) * N>;
  constexpr int kWords = sizeof(T) * N / sizeof(W);
  const auto words = CopyBits<Piece<W, kWords>>(piece);
#pragma unroll
  for (int i = 0; i < kWords; ++i) Global<W>(address)[i] = words.at[i];
}

template <typename T>
__device__ __forceinline__ Widened<T> ToWidened(T value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return __half2float(__ushort_as_half(value.bits));  // one instruction
  } else {
    return static_cast<Widened<T>>(value);
  }
}

}  // namespace sparseops::cuda
