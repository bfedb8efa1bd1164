#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "kernels/base/memory.h"

namespace sparseops::cuda {

// Returns text such as "out of memory (cudaErrorMemoryAllocation)".
std::string Describe(cudaError_t error);

using StreamHandle = std::shared_ptr<std::remove_pointer_t<cudaStream_t>>;
using EventHandle = std::shared_ptr<std::remove_pointer_t<cudaEvent_t>>;

// Creates one GPU's memory, streams and events within a budget, and turns CUDA errors into
// statuses. After an error that leaves the GPU's memory in doubt, the device is lost for good, and
// Health returns that error.
//
// It is thread-safe, and must outlive everything that it creates.
class Context {
 public:
  Context(int index, int64_t memory_limit);

  const std::string& name() const { return name_; }
  int64_t memory_limit() const { return budget_.limit(); }

  // Makes this the calling thread's current GPU, which the methods below require. Fails if the
  // device is lost.
  absl::Status Enter();

  absl::StatusOr<Memory> Allocate(int64_t bytes);
  absl::StatusOr<Memory> AllocatePinned(int64_t bytes);
  // Creates a stream that does not synchronise with CUDA's default stream.
  absl::StatusOr<StreamHandle> CreateStream();
  absl::StatusOr<EventHandle> CreateEvent(unsigned flags);

  // Checks the result of a CUDA call that can be refused without harm, such as an allocation. Any
  // error other than such a refusal marks the device as lost.
  absl::Status Attempt(cudaError_t error, std::string_view what);
  // Checks the result of a CUDA call that must succeed. Any error marks the device as lost.
  absl::Status Require(cudaError_t error, std::string_view what);

  absl::Status Health() const;

 private:
  absl::StatusOr<Memory> AllocateInBudget(int64_t bytes, cudaError_t (*allocate)(void**, size_t),
                                          cudaError_t (*release)(void*));
  // Returns a deleter that selects this GPU first, so that it works on any thread.
  template <typename Handle>
  auto Deleter(cudaError_t (*destroy)(Handle));

  const int index_;
  const std::string name_;
  MemoryBudget budget_;

  // Every call reads the health, so it has no lock. `lost_status_` is written once, before `lost_`
  // is set, and is read only after that.
  std::once_flag lost_once_;
  absl::Status lost_status_;
  std::atomic<bool> lost_ = false;
};

}  // namespace sparseops::cuda
