// The emulator catches the mistakes that it is there to catch.
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/piece.cuh"

namespace sparseops::cuda {
namespace {

constexpr int kBytes = kBlockThreads * sizeof(int);

__global__ void Count(int* out) { out[ThreadIndex()] = threadIdx.x; }

__global__ void LoadWide(int* data) { *data = Load<int, 4>(reinterpret_cast<int64_t>(data)).at[3]; }

template <bool kWait>
__global__ void Reverse(int* out) {
  __shared__ int shared[kBlockThreads];
  shared[threadIdx.x] = threadIdx.x;
  if (kWait) __syncthreads();
  out[threadIdx.x] = shared[kBlockThreads - 1 - threadIdx.x];
}

__global__ void SumEights(int* out) {
  int sum = threadIdx.x;
  for (int distance = 4; distance > 0; distance /= 2) {
    sum += __shfl_down_sync(~0u, sum, distance, 8);
  }
  out[threadIdx.x] = __shfl_sync(~0u, sum, 0, 8);
}

__global__ void Diverge(int* out) {
  if (threadIdx.x == 0) __syncthreads();
  *out = __shfl_sync(~0u, 1, 0);
}

class CudaEmulatorTest : public testing::Test {
 protected:
  CudaEmulatorTest() {
    cudaSetDevice(0);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMalloc(reinterpret_cast<void**>(&device), kBytes);
    cudaMallocHost(reinterpret_cast<void**>(&pinned), kBytes);
  }
  ~CudaEmulatorTest() override {
    cudaStreamDestroy(stream);
    cudaFree(device);
    cudaFreeHost(pinned);
  }

  std::vector<int> Run(void (*kernel)(int*), int* argument) {
    EXPECT_EQ(Launch(kernel, 1, argument, stream), cudaSuccess);
    cudaMemcpyAsync(pinned, device, kBytes, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    return {pinned, pinned + kBlockThreads};
  }

  cudaStream_t stream;
  int* device;
  int* pinned;
};

TEST_F(CudaEmulatorTest, WorkWaitsForASynchronisation) {
  Launch(Count, 1, device, stream);
  cudaMemcpyAsync(pinned, device, kBytes, cudaMemcpyDeviceToHost, stream);
  EXPECT_EQ(pinned[5], -1);
  cudaStreamSynchronize(stream);
  EXPECT_EQ(pinned[5], 5);
}

TEST_F(CudaEmulatorTest, AMissingBarrierGivesAWrongResult) {
  EXPECT_TRUE(std::ranges::is_sorted(Run(Reverse<true>, device), std::greater()));
  EXPECT_FALSE(std::ranges::is_sorted(Run(Reverse<false>, device), std::greater()));
}

TEST_F(CudaEmulatorTest, ShufflesStayWithinTheirWidth) {
  const std::vector<int> sums = Run(SumEights, device);
  for (int i = 0; i < kBlockThreads; ++i) EXPECT_EQ(sums[i], i / 8 * 64 + 28);
}

TEST_F(CudaEmulatorTest, GridsBeyondTheLimitsAreRefused) {
  void* parameters[] = {&device};
  for (const dim3 grid : {dim3(0), dim3(1u << 31), dim3(1, 65536)}) {
    EXPECT_EQ(cudaLaunchKernel(Count, grid, 1, parameters, 0, stream),
              cudaErrorInvalidConfiguration);
  }
  EXPECT_EQ(Launch(Count, (int64_t{1} << 32) + 1, device, stream), cudaErrorInvalidConfiguration);
}

TEST_F(CudaEmulatorTest, MistakesAbort) {
  std::vector<int> host(kBlockThreads);
  EXPECT_DEATH(Run(Count, device + 1), "use-after-poison");
  EXPECT_DEATH(Run(LoadWide, device + 1), "misaligned");
  EXPECT_DEATH(Run(Count, host.data()), "not on the device");
  EXPECT_DEATH(Run(Diverge, device), "never comes");
  EXPECT_DEATH(host[0] = *static_cast<volatile int*>(device), "SEGV");
  EXPECT_DEATH(Launch(Count, 1, device, nullptr), "default stream");
  EXPECT_DEATH(cudaMemcpyAsync(device, host.data(), 4, cudaMemcpyHostToDevice, stream), "pinned");
}

}  // namespace
}  // namespace sparseops::cuda
