#pragma once

// Marks a function that both the host and CUDA kernels call. Headers that use it stay within
// C++17 and free of Abseil, so that nvcc can read them.
#ifdef __CUDACC__
#define SPARSEOPS_HD __host__ __device__ __forceinline__
#else
#define SPARSEOPS_HD inline __attribute__((always_inline))
#endif
