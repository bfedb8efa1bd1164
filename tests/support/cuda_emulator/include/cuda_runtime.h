// The part of CUDA that sparseops uses, for the host compiler. The names are NVIDIA's.
// NOLINTBEGIN(readability-identifier-naming,google-explicit-constructor)
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#define CUDART_VERSION 13000

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInsufficientDriver = 35,
  cudaErrorInvalidDeviceFunction = 98,
  cudaErrorNoDevice = 100,
  cudaErrorInvalidDevice = 101,
  cudaErrorNoKernelImageForDevice = 209,
  cudaErrorIllegalAddress = 700,
  cudaErrorLaunchOutOfResources = 701,
};

enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost = 2 };

enum cudaDeviceAttr { cudaDevAttrMemoryClockRate = 36, cudaDevAttrGlobalMemoryBusWidth = 37 };

inline constexpr unsigned cudaStreamNonBlocking = 1;
inline constexpr unsigned cudaEventDefault = 0;
inline constexpr unsigned cudaEventBlockingSync = 1;
inline constexpr unsigned cudaEventDisableTiming = 2;

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;

struct cudaDeviceProp {
  char name[256];
  int major;
  int minor;
};

struct cudaFuncAttributes {};

struct dim3 {
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

const char* cudaGetErrorName(cudaError_t error);
const char* cudaGetErrorString(cudaError_t error);

cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaSetDevice(int device);

cudaError_t cudaMemGetInfo(size_t* free, size_t* total);
cudaError_t cudaMalloc(void** data, size_t bytes);
cudaError_t cudaFree(void* data);
cudaError_t cudaMallocHost(void** data, size_t bytes);
cudaError_t cudaFreeHost(void* data);
cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamDestroy(cudaStream_t stream);

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end);
cudaError_t cudaEventDestroy(cudaEvent_t event);

namespace sparseops::emulator {

struct Kernel {
  void (*function)();
  void (*call)(void (*function)(), const void* parameters);
  size_t parameter_bytes;
};

cudaError_t LoadKernel();
cudaError_t LaunchKernel(Kernel kernel, dim3 grid, dim3 block, const void* parameters,
                         size_t shared_bytes, cudaStream_t stream);

// Waits for the lanes in `mask`, and returns the `bits` that lane `source` passed.
uint64_t Exchange(unsigned mask, uint64_t bits, int source);

}  // namespace sparseops::emulator

template <typename Args>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* /*attributes*/, void (* /*kernel*/)(Args)) {
  return sparseops::emulator::LoadKernel();
}

template <typename Args>
cudaError_t cudaLaunchKernel(void (*kernel)(Args), dim3 grid, dim3 block, void** parameters,
                             size_t shared_bytes, cudaStream_t stream) {
  const auto call = [](void (*function)(), const void* args) {
    reinterpret_cast<void (*)(Args)>(function)(*static_cast<const Args*>(args));
  };
  return sparseops::emulator::LaunchKernel(
      {reinterpret_cast<void (*)()>(kernel), call, sizeof(Args)}, grid, block, parameters[0],
      shared_bytes, stream);
}

// What a kernel may use. Blocks run one at a time, so they can take turns with a static variable.

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

extern dim3 threadIdx;
extern dim3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

inline void* __cvta_global_to_generic(size_t address) { return reinterpret_cast<void*>(address); }

void __syncthreads();

inline void __syncwarp(unsigned mask = ~0u) {
  sparseops::emulator::Exchange(mask, 0, threadIdx.x % 32);
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  static_assert(sizeof(T) <= sizeof(uint64_t));
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  const int first = threadIdx.x % 32 / width * width;
  bits = sparseops::emulator::Exchange(mask, bits, first + source % width);
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int flipped, int width = 32) {
  const int lane = threadIdx.x % 32;
  const int source = lane ^ flipped;
  return __shfl_sync(mask, value, source / width > lane / width ? lane : source);
}

template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  const unsigned lane = threadIdx.x % width;
  const bool inside = lane + distance < static_cast<unsigned>(width);
  return __shfl_sync(mask, value, inside ? lane + distance : lane, width);
}
// NOLINTEND(readability-identifier-naming,google-explicit-constructor)
