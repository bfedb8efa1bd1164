#include "kernels/cuda/runtime/context.h"

namespace sparseops::cuda {

std::string Describe(cudaError_t error) {
  return Cat(cudaGetErrorString(error), " (", cudaGetErrorName(error), ")");
}

Context::Context(int index, int64_t memory_limit)
    : index_(index), name_(Cat("cuda:", index)), budget_(memory_limit, "--device-memory-limit") {}

absl::Status Context::Enter() {
  RETURN_IF_ERROR(Health());
  return Require(cudaSetDevice(index_), "selecting the GPU");
}

template <typename Handle>
auto Context::Deleter(cudaError_t (*destroy)(Handle)) {
  return [this, destroy](Handle handle) {
    cudaSetDevice(index_);
    Require(destroy(handle), "freeing a resource").IgnoreError();  // Health() reports it
  };
}

absl::StatusOr<Memory> Context::AllocateInBudget(int64_t bytes,
                                                 cudaError_t (*allocate)(void**, size_t),
                                                 cudaError_t (*release)(void*)) {
  RETURN_IF_ERROR(Within(name_, budget_.Reserve(bytes)));
  void* data = nullptr;
  if (const cudaError_t error = allocate(&data, bytes); error != cudaSuccess) {
    budget_.Release(bytes);
    return Attempt(error, Cat("allocating ", bytes, " bytes"));
  }
  return Memory(data, [this, bytes, deleter = Deleter(release)](void* block) {
    deleter(block);
    budget_.Release(bytes);
  });
}

absl::StatusOr<Memory> Context::Allocate(int64_t bytes) {
  return AllocateInBudget(bytes, cudaMalloc, cudaFree);
}

absl::StatusOr<Memory> Context::AllocatePinned(int64_t bytes) {
  return AllocateInBudget(bytes, cudaMallocHost, cudaFreeHost);
}

absl::StatusOr<StreamHandle> Context::CreateStream() {
  cudaStream_t stream = nullptr;
  RETURN_IF_ERROR(
      Attempt(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream"));
  return StreamHandle(stream, Deleter(cudaStreamDestroy));
}

absl::StatusOr<EventHandle> Context::CreateEvent(unsigned flags) {
  cudaEvent_t event = nullptr;
  RETURN_IF_ERROR(Attempt(cudaEventCreateWithFlags(&event, flags), "creating an event"));
  return EventHandle(event, Deleter(cudaEventDestroy));
}

absl::Status Context::Attempt(cudaError_t error, std::string_view what) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return absl::ResourceExhaustedError(Cat(name_, ": ", what, ": ", Describe(error)));
    case cudaErrorInvalidConfiguration:
    case cudaErrorInvalidValue:
    case cudaErrorLaunchOutOfResources:
      return absl::InternalError(Cat(name_, ": ", what, ": ", Describe(error)));
    default:
      return Require(error, what);
  }
}

absl::Status Context::Require(cudaError_t error, std::string_view what) {
  if (error == cudaSuccess) return absl::OkStatus();
  std::call_once(lost_once_, [&] {
    lost_status_ = absl::UnavailableError(Cat(name_, " is lost: ", what, ": ", Describe(error)));
    lost_ = true;
  });
  return lost_status_;
}

absl::Status Context::Health() const { return lost_ ? lost_status_ : absl::OkStatus(); }

}  // namespace sparseops::cuda
