#pragma once

#include <functional>
#include <vector>

#include "kernels/core/tensor.h"
#include "kernels/cuda/runtime/arena.h"
#include "kernels/cuda/runtime/staging.h"

namespace sparseops::cuda {

// Kernels whose memory has all been allocated, ready to be launched in order.
using Launches = std::vector<std::function<cudaError_t(cudaStream_t)>>;

// Everything that one call needs to use the GPU: a CUDA stream, pinned buffers for copies, and
// device memory for tensors and scratch. The device keeps a pool of workspaces, and lends each to
// one call at a time.
//
// It is used by one thread at a time, which must have called Context::Enter. The context must
// outlive it.
class Workspace {
 public:
  // When an allocation fails, the workspace calls `free_idle_memory` and then tries once more.
  Workspace(Context& context, Staging staging, const Arena& empty_arena,
            std::function<void()> free_idle_memory)
      : context_(context),
        staging_(std::move(staging)),
        tensors_(empty_arena),
        scratch_(empty_arena),
        free_idle_memory_(std::move(free_idle_memory)) {}

  cudaStream_t stream() const { return staging_.stream(); }

  // These implement the Stream methods of the same names. Tensors on the device are valid until
  // Reset.
  absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape);
  absl::StatusOr<Tensor> ToDevice(const Tensor& tensor);
  absl::StatusOr<Tensor> ToHost(const Tensor& tensor);
  absl::Status Finish();

  // The Prepare functions in kernels.h call these two. The memory is valid until the kernels of the
  // next Run have finished.
  absl::StatusOr<void*> Scratch(int64_t bytes) { return AllocateFrom(scratch_, bytes); }
  absl::Status Upload(const UploadList& uploads);

  // Enqueues the launches. If any but the first fails, the device is marked as lost, because the
  // job may be half applied.
  absl::Status Run(const absl::StatusOr<Launches>& launches);

  // Waits for the stream, and makes the workspace ready for another call.
  void Reset();
  // Frees the cached device memory. The stream must be idle.
  void FreeUnused();

 private:
  absl::StatusOr<void*> AllocateFrom(Arena& arena, int64_t bytes);

  Context& context_;
  Staging staging_;
  Arena tensors_;
  Arena scratch_;
  std::function<void()> free_idle_memory_;
  bool busy_ = false;  // the stream may have work left
};

}  // namespace sparseops::cuda
