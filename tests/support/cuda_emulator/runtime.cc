// The runtime calls. A stream's work is put off until somebody waits for it, so a missing wait
// gives a wrong result every time.
// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
#include <cuda_runtime.h>

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "tests/support/cuda_emulator/faults.h"
#include "tests/support/cuda_emulator/fiber.h"
#include "tests/support/cuda_emulator/grid.h"
#include "tests/support/cuda_emulator/heap.h"

namespace sparseops::emulator {
namespace {

using Clock = std::chrono::steady_clock;

struct Work {
  std::function<void()> run;
  bool held = false;
};

struct Queue {
  std::deque<Work> pending;
  int64_t done = 0;

  int64_t given() const { return done + std::ssize(pending); }
};

}  // namespace
}  // namespace sparseops::emulator

using namespace sparseops::emulator;  // NOLINT(google-build-using-namespace)

struct CUstream_st {
  int device;
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
};

struct CUevent_st {
  int device;
  bool timed;
  // Where it was last recorded.
  std::shared_ptr<Queue> queue;
  int64_t position = 0;
  std::shared_ptr<Clock::time_point> time = std::make_shared<Clock::time_point>();
};

namespace {

constexpr int kDevices = 2;
constexpr int64_t kMemoryBytes = int64_t{16} << 30;

using Lock = std::unique_lock<std::mutex>;

std::mutex mutex;  // guards all of the emulator, and is held while work runs
cudaError_t sticky_error = cudaSuccess;
Counters counters;
thread_local int current_device = -1;

// Aborts if this thread has selected no GPU, where real CUDA would quietly use GPU 0.
int CurrentDevice() {
  Enforce(current_device >= 0, "this thread has not called cudaSetDevice");
  return current_device;
}

cudaError_t Enqueue(cudaStream_t stream, Work work) {
  Enforce(stream != nullptr, "the default stream was used");
  Enforce(stream->device == CurrentDevice(), "the stream is not on this thread's GPU");
  if (sticky_error == cudaSuccess) stream->queue->pending.push_back(std::move(work));
  return sticky_error;
}

void WaitWhileHeld(Lock& lock) {
  ++counters.held_waits;
  Announce("held_waits");
  while (ShouldFail(Fault::kHold) && sticky_error == cudaSuccess) {
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    lock.lock();
  }
  --counters.held_waits;
}

// Runs the queue's work up to `position`, and no further.
cudaError_t Drain(Lock& lock, Queue& queue, int64_t position) {
  while (queue.done < position && sticky_error == cudaSuccess) {
    if (queue.pending.front().held && ShouldFail(Fault::kHold)) {
      WaitWhileHeld(lock);
      continue;
    }
    DeviceHeap().Open();
    do {
      queue.pending.front().run();
      queue.pending.pop_front();
      ++queue.done;
    } while (queue.done < position && sticky_error == cudaSuccess && !queue.pending.front().held);
    DeviceHeap().Close();
  }
  return sticky_error;
}

cudaError_t Allocate(Heap& heap, void** data, size_t bytes) {
  CurrentDevice();
  if (sticky_error != cudaSuccess) return sticky_error;
  const bool fits = bytes <= static_cast<size_t>(kMemoryBytes - heap.live_bytes());
  if (!fits || ShouldFail(Fault::kOutOfMemory)) return cudaErrorMemoryAllocation;
  ++counters.allocations;
  *data = bytes == 0 ? nullptr : heap.Allocate(bytes);
  DeviceHeap().Close();
  return cudaSuccess;
}

// Real CUDA may wait for every stream here, but does not promise to. The emulator takes the worst
// of both: a held kernel delays the call, yet pending work that needs the memory finds it gone.
cudaError_t Free(Heap& heap, void* data) {
  Lock lock(mutex);
  CurrentDevice();
  if (counters.held_waits > 0) WaitWhileHeld(lock);
  if (data != nullptr) heap.Free(data);
  return sticky_error;
}

cudaError_t FindDevice(int device) {
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) return error;
  return device >= 0 && device < count ? cudaSuccess : cudaErrorInvalidDevice;
}

struct ErrorText {
  const char* name;
  const char* text;
};

ErrorText TextOf(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return {"cudaErrorMemoryAllocation", "out of memory"};
    case cudaErrorInvalidConfiguration:
      return {"cudaErrorInvalidConfiguration", "invalid configuration argument"};
    case cudaErrorIllegalAddress:
      return {"cudaErrorIllegalAddress", "an illegal memory access was encountered"};
    case cudaErrorLaunchOutOfResources:
      return {"cudaErrorLaunchOutOfResources", "too many resources requested for launch"};
    default:
      return {"unnamed", "an error that the emulator has no text for"};
  }
}

}  // namespace

const char* cudaGetErrorName(cudaError_t error) { return TextOf(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return TextOf(error).text; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = ShouldFail(Fault::kNoDriver)    ? 0
             : ShouldFail(Fault::kOldDriver) ? 11080
                                             : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (ShouldFail(Fault::kNoDriver) || ShouldFail(Fault::kOldDriver))
    return cudaErrorInsufficientDriver;
  if (ShouldFail(Fault::kNoGpu)) return cudaErrorNoDevice;
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const bool old = ShouldFail(Fault::kOldGpu);
  *properties = {"Emulated GPU", old ? 7 : 9, old ? 5 : 0};
  return FindDevice(device);
}

// Reports the bandwidth of one channel of DDR4-3200.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  *value = attribute == cudaDevAttrMemoryClockRate ? 1'600'000 : 64;
  return FindDevice(device);
}

// It does not report a sticky error, which CUDA does not promise either.
cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return cudaErrorInvalidDevice;
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const Lock lock(mutex);
  CurrentDevice();
  *total = kMemoryBytes;
  *free = kMemoryBytes - DeviceHeap().live_bytes();
  return sticky_error;
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  const Lock lock(mutex);
  return Allocate(DeviceHeap(), data, bytes);
}

cudaError_t cudaMallocHost(void** data, size_t bytes) {
  const Lock lock(mutex);
  return Allocate(PinnedHeap(), data, bytes);
}

cudaError_t cudaFree(void* data) { return Free(DeviceHeap(), data); }
cudaError_t cudaFreeHost(void* data) { return Free(PinnedHeap(), data); }

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream) {
  const Lock lock(mutex);
  Enforce(DeviceHeap().Holds(data, bytes), "a memset leaves its device allocation");
  return Enqueue(stream, {[=] { std::memset(data, value, bytes); }});
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const Lock lock(mutex);
  const bool upload = kind == cudaMemcpyHostToDevice;
  Enforce(DeviceHeap().Holds(upload ? to : from, bytes), "a copy leaves its device allocation");
  Enforce(PinnedHeap().Holds(upload ? from : to, bytes), "a copy's host memory is not pinned");
  ++counters.copies;
  return Enqueue(stream, {[=] { std::memcpy(to, from, bytes); }});
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const Lock lock(mutex);
  Enforce(flags == cudaStreamNonBlocking, "a stream would wait for the default stream");
  if (sticky_error != cudaSuccess) return sticky_error;
  *stream = new CUstream_st{CurrentDevice()};
  ++counters.live_handles;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  Lock lock(mutex);
  Enforce(stream != nullptr, "the default stream was used");
  return Drain(lock, *stream->queue, stream->queue->given());
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const Lock lock(mutex);
  Enforce(stream->queue->pending.empty() || sticky_error != cudaSuccess,
          "a stream was destroyed with work that nobody waited for");
  delete stream;
  --counters.live_handles;
  return sticky_error;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const Lock lock(mutex);
  if (sticky_error != cudaSuccess) return sticky_error;
  *event = new CUevent_st{CurrentDevice(), (flags & cudaEventDisableTiming) == 0};
  ++counters.live_handles;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const Lock lock(mutex);
  const cudaError_t error = Enqueue(stream, {[time = event->time] { *time = Clock::now(); }});
  Enforce(event->device == stream->device, "an event was recorded on another GPU's stream");
  event->queue = stream->queue;
  event->position = stream->queue->given();
  return error;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  Lock lock(mutex);
  return event->queue == nullptr ? sticky_error : Drain(lock, *event->queue, event->position);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const Lock lock(mutex);
  for (cudaEvent_t event : {start, end}) {
    Enforce(event->timed && event->queue != nullptr && event->queue->done >= event->position,
            "an event has no time");
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return sticky_error;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const Lock lock(mutex);
  delete event;
  --counters.live_handles;
  return sticky_error;
}
// NOLINTEND(readability-identifier-naming)

namespace sparseops::emulator {

cudaError_t LoadKernel() {
  CurrentDevice();
  return ShouldFail(Fault::kOldGpu) ? cudaErrorNoKernelImageForDevice : cudaSuccess;
}

cudaError_t LaunchKernel(Kernel kernel, dim3 grid, dim3 block, const void* parameters,
                         size_t shared_bytes, cudaStream_t stream) {
  const Lock lock(mutex);
  Enforce(block.y == 1 && block.z == 1 && shared_bytes == 0,
          "blocks of several dimensions and dynamic shared memory are not emulated");
  Enforce(kernel.parameter_bytes <= kMaxParameterBytes, "a kernel's parameters are too large");
  if (sticky_error != cudaSuccess) return sticky_error;
  const auto within = [](unsigned size, unsigned most) { return size >= 1 && size <= most; };
  if (!within(grid.x, INT32_MAX) || !within(grid.y, UINT16_MAX) || !within(grid.z, UINT16_MAX) ||
      !within(block.x, kMaxFibers)) {
    return cudaErrorInvalidConfiguration;
  }
  if (ShouldFail(Fault::kLaunch)) return cudaErrorLaunchOutOfResources;

  ++counters.launches;
  const auto* first = static_cast<const std::byte*>(parameters);
  auto run = [=, copy = std::vector(first, first + kernel.parameter_bytes)] {
    if (ShouldFail(Fault::kSticky)) {
      sticky_error = cudaErrorIllegalAddress;
    } else {
      RunGrid(kernel, copy.data(), grid, block);
    }
  };
  return Enqueue(stream, {std::move(run), ShouldFail(Fault::kHold)});
}

void Reset() {
  const Lock lock(mutex);
  ClearAllFaults();
  sticky_error = cudaSuccess;
}

Counters Count() {
  const Lock lock(mutex);
  Counters now = counters;
  now.live_bytes = DeviceHeap().live_bytes() + PinnedHeap().live_bytes();
  return now;
}

}  // namespace sparseops::emulator
