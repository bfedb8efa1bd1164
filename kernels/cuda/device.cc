#include "kernels/cuda/device.h"

#include <algorithm>
#include <chrono>
#include <deque>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "kernels/cuda/copy.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/runtime/pool_stats.h"

namespace sparseops {
namespace cuda {
namespace {

// One call's lease of a Workspace. Each method first selects the GPU, because the calling thread
// may have used another one since.
class CudaStream final : public Stream {
 public:
  CudaStream(Context& context, Workspace& workspace, std::function<void()> release)
      : context_(context), workspace_(workspace), release_(std::move(release)) {}

  // The workspace is released even if the device is lost, so that waiting threads wake up.
  ~CudaStream() override {
    context_.Enter().IgnoreError();
    workspace_.Reset();
    release_();
  }

  absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape) override {
    RETURN_IF_ERROR(context_.Enter());
    return workspace_.Allocate(dtype, std::move(shape));
  }
  absl::StatusOr<Tensor> ToDevice(const Tensor& tensor) override {
    RETURN_IF_ERROR(context_.Enter());
    return workspace_.ToDevice(tensor);
  }
  absl::StatusOr<Tensor> ToHost(const Tensor& tensor) override {
    RETURN_IF_ERROR(context_.Enter());
    return workspace_.ToHost(tensor);
  }
  absl::Status Finish() override {
    RETURN_IF_ERROR(context_.Enter());
    return workspace_.Finish();
  }

  absl::Status Copy(const CopyJob& job) override { return Run(PrepareCopy, job); }
  absl::Status Map(const MapJob& job) override { return Run(PrepareMap, job); }
  absl::Status Pool(std::span<const PoolJob> jobs) override { return Run(PreparePool, jobs); }
  absl::Status Step(std::span<const StepJob> jobs) override { return Run(PrepareStep, jobs); }
  absl::Status BagBackward(const BagBackwardJob& job) override {
    return Run(PrepareBagBackward, job);
  }
  absl::Status Dequantize(const DequantizeJob& job) override { return Run(PrepareDequantize, job); }
  absl::Status Quantize(const QuantizeJob& job) override { return Run(PrepareQuantize, job); }
  absl::Status Reduce(const ReduceJob& job) override { return Run(PrepareReduce, job); }
  absl::Status Splice(const SpliceJob& job) override { return Run(PrepareSplice, job); }
  absl::Status TopK(const TopKJob& job) override { return Run(PrepareTopK, job); }

 private:
  template <typename Prepare, typename Job>
  absl::Status Run(Prepare prepare, const Job& job) {
    RETURN_IF_ERROR(context_.Enter());
    return workspace_.Run(prepare(job, workspace_));
  }

  Context& context_;
  Workspace& workspace_;
  std::function<void()> release_;
};

// One GPU, with a fixed pool of workspaces that calls lease in turn. It is thread-safe.
class CudaDevice final : public Device {
 public:
  // Tables get only part of the limit, since calls need the rest for their scratch memory.
  CudaDevice(int index, int64_t limit)
      : context_(index, limit),
        rows_budget_(limit - std::min(limit / 8, int64_t{2} << 30),
                     "the tables' share of --device-memory-limit") {}

  ~CudaDevice() override { stream_pool_stats.streams -= std::ssize(workspaces_); }

  absl::Status Start(const CudaOptions& options) {
    const int64_t share = context_.memory_limit() / options.streams;
    const int64_t buffer_bytes =
        std::clamp<int64_t>(share / 32 / Staging::kBuffers / 256 * 256, 256, 1 << 20);
    const Arena arena(context_, std::min<int64_t>(share / 4, 512 << 20), options.exact_allocations);
    ASSIGN_OR_RETURN(zeroing_stream_, context_.CreateStream());
    for (int i = 0; i < options.streams; ++i) {
      ASSIGN_OR_RETURN(Staging staging, Staging::Create(context_, buffer_bytes));
      const absl::MutexLock lock(&mutex_);
      idle_.push_back(&workspaces_.emplace_back(context_, std::move(staging), arena,
                                                [this] { FreeIdleMemory(); }));
      ++stream_pool_stats.streams;
    }
    return absl::OkStatus();
  }

  const std::string& name() const override { return context_.name(); }
  absl::Status Health() const override { return context_.Health(); }

  absl::StatusOr<Memory> AllocateRows(int64_t bytes) override {
    RETURN_IF_ERROR(context_.Enter());
    if (bytes == 0) return Memory();
    RETURN_IF_ERROR(Within(name(), rows_budget_.Reserve(bytes)));
    absl::StatusOr<Memory> rows = AllocateZeroed(bytes);
    if (!rows.ok()) {
      rows_budget_.Release(bytes);
      return rows;
    }
    return Memory(rows->get(), [this, bytes, owner = *rows](void* /*rows*/) mutable {
      owner.reset();
      rows_budget_.Release(bytes);
    });
  }

  absl::StatusOr<std::unique_ptr<Stream>> Lease() override {
    RETURN_IF_ERROR(Health());
    Workspace& workspace = Acquire();
    auto stream = std::make_unique<CudaStream>(context_, workspace,
                                               [this, &workspace] { Release(workspace); });
    RETURN_IF_ERROR(Health());
    return stream;
  }

 private:
  // This uses a stream of its own, because the caller may already hold the last workspace.
  absl::StatusOr<Memory> AllocateZeroed(int64_t bytes) {
    absl::StatusOr<Memory> memory = context_.Allocate(bytes);
    if (absl::IsResourceExhausted(memory.status())) {
      FreeIdleMemory();
      memory = context_.Allocate(bytes);
    }
    RETURN_IF_ERROR(memory.status());
    cudaStream_t stream = zeroing_stream_.get();
    RETURN_IF_ERROR(
        context_.Require(cudaMemsetAsync(memory->get(), 0, bytes, stream), "zeroing rows"));
    RETURN_IF_ERROR(context_.Require(cudaStreamSynchronize(stream), "zeroing rows"));
    return memory;
  }

  // Waits for an idle workspace. It takes the one that was released last, whose cached memory is
  // the likeliest to fit the next call.
  Workspace& Acquire() ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    if (idle_.empty()) {
      const auto start = std::chrono::steady_clock::now();
      while (idle_.empty()) workspace_returned_.Wait(&mutex_);
      stream_pool_stats.wait_nanoseconds +=
          std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
    }
    ++stream_pool_stats.in_use;
    Workspace* workspace = idle_.back();
    idle_.pop_back();
    return *workspace;
  }

  void Release(Workspace& workspace) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    idle_.push_back(&workspace);
    --stream_pool_stats.in_use;
    workspace_returned_.Signal();
  }

  void FreeIdleMemory() ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    for (Workspace* workspace : idle_) workspace->FreeUnused();
  }

  Context context_;
  MemoryBudget rows_budget_;
  StreamHandle zeroing_stream_;
  std::deque<Workspace> workspaces_;

  absl::Mutex mutex_;
  absl::CondVar workspace_returned_;
  std::vector<Workspace*> idle_ ABSL_GUARDED_BY(mutex_);
};

template <typename... Pieces>
absl::Status Unusable(const Pieces&... reason) {
  return absl::FailedPreconditionError(Cat(reason...));
}

std::string VersionName(int version) { return Cat(version / 1000, ".", version % 1000 / 10); }

absl::Status FindGpu(int index) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return Unusable("no NVIDIA driver is installed");
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaErrorInsufficientDriver) {
    return Unusable("the NVIDIA driver is too old: it supports CUDA ", VersionName(driver),
                    " and this build needs ", VersionName(CUDART_VERSION));
  }
  if (error == cudaErrorNoDevice) return Unusable("no GPU is visible");
  if (error != cudaSuccess) return Unusable("the NVIDIA driver failed: ", Describe(error));
  if (index < 0 || index >= count) {
    return Unusable("there is no GPU cuda:", index, "; the number of visible GPUs is ", count);
  }
  return absl::OkStatus();
}

// Starts CUDA on the GPU, checks that the kernels load there, and returns its free bytes.
absl::StatusOr<int64_t> StartGpu(int index) {
  cudaDeviceProp gpu = {};
  size_t free = 0;
  size_t total = 0;
  cudaError_t error = cudaGetDeviceProperties(&gpu, index);
  if (error == cudaSuccess) error = cudaSetDevice(index);
  if (error == cudaSuccess) error = LoadCopyKernel();
  if (error == cudaSuccess) error = cudaMemGetInfo(&free, &total);
  if (error == cudaSuccess) return static_cast<int64_t>(free);

  const std::string name = Cat("cuda:", index, " (", static_cast<const char*>(gpu.name), ")");
  if (error == cudaErrorNoKernelImageForDevice || error == cudaErrorInvalidDeviceFunction) {
    return Unusable(name, " is not supported: this build has no kernels for compute capability ",
                    gpu.major, ".", gpu.minor);
  }
  return Unusable(name, " cannot be used: ", Describe(error));
}

}  // namespace
}  // namespace cuda

absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(const CudaOptions& options) {
  if (options.streams < 1) return Invalid("streams = ", options.streams, " must be at least 1");
  RETURN_IF_ERROR(cuda::FindGpu(options.index));
  ASSIGN_OR_RETURN(const int64_t free, cuda::StartGpu(options.index));
  // A tenth is left for the driver, which loads each kernel when it is first launched.
  const int64_t limit = options.memory_limit.value_or(free - free / 10);
  auto device = std::make_unique<cuda::CudaDevice>(options.index, limit);
  if (const absl::Status status = device->Start(options); !status.ok()) {
    return cuda::Unusable(std::string(status.message()));
  }
  return device;
}

}  // namespace sparseops
