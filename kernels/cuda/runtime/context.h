#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "kernels/base/memory.h"

namespace sparseops::cuda {

// Such as "out of memory (cudaErrorMemoryAllocation)".
std::string Describe(cudaError_t error);

using StreamHandle = std::shared_ptr<std::remove_pointer_t<cudaStream_t>>;
using EventHandle = std::shared_ptr<std::remove_pointer_t<cudaEvent_t>>;

// One GPU's resources, budget and health. Thread-safe. Must outlive all that it hands out.
class Context {
 public:
  Context(int index, int64_t memory_limit);

  const std::string& name() const { return name_; }
  int64_t memory_limit() const { return budget_.limit(); }

  // Makes this the calling thread's GPU, as it must be for the methods below. Fails once lost.
  absl::Status Enter();

  absl::StatusOr<Memory> Allocate(int64_t bytes);
  absl::StatusOr<Memory> AllocatePinned(int64_t bytes);
  // It never waits for the default stream.
  absl::StatusOr<StreamHandle> CreateStream();
  absl::StatusOr<EventHandle> CreateEvent(unsigned flags);

  // For a call that CUDA may turn down with no harm done. Any other error loses the device.
  absl::Status Attempt(cudaError_t error, std::string_view what);
  // For a call whose failure leaves the device's memory in doubt. Any error loses the device.
  absl::Status Require(cudaError_t error, std::string_view what);

  absl::Status Health() const;

 private:
  absl::StatusOr<Memory> AllocateInBudget(int64_t bytes, cudaError_t (*allocate)(void**, size_t),
                                          cudaError_t (*release)(void*));
  // A deleter that works on any thread.
  template <typename Handle>
  auto Deleter(cudaError_t (*destroy)(Handle));

  const int index_;
  const std::string name_;
  MemoryBudget budget_;

  std::once_flag lost_once_;
  absl::Status lost_status_;  // written once, before lost_
  std::atomic<bool> lost_ = false;
};

}  // namespace sparseops::cuda
