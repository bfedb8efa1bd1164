#pragma once

#include <functional>
#include <vector>

#include "kernels/core/tensor.h"
#include "kernels/cuda/runtime/arena.h"
#include "kernels/cuda/runtime/staging.h"

namespace sparseops::cuda {

// Kernels that have all the memory they need, and only wait to be launched in order.
using Launches = std::vector<std::function<cudaError_t(cudaStream_t)>>;

// What one call holds of the GPU: a stream, pinned staging and device scratch. Used by one thread
// at a time, which has entered the context.
class Workspace {
 public:
  // `free_idle_memory` is called before the workspace gives up for lack of memory.
  Workspace(Context& context, Staging staging, const Arena& empty_arena,
            std::function<void()> free_idle_memory)
      : context_(context),
        staging_(std::move(staging)),
        tensors_(empty_arena),
        scratch_(empty_arena),
        free_idle_memory_(std::move(free_idle_memory)) {}

  cudaStream_t stream() const { return staging_.stream(); }

  // As in Stream. Tensors last until Reset.
  absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape);
  absl::StatusOr<Tensor> Import(const Tensor& tensor);
  absl::StatusOr<Tensor> Export(const Tensor& tensor);
  absl::Status Finish();

  // For preparing launches. The memory lasts until the kernels of the next Run are done.
  absl::StatusOr<void*> Scratch(int64_t bytes) { return AllocateFrom(scratch_, bytes); }
  absl::Status Upload(const UploadList& uploads);

  // A failure after the first launch loses the device, since the call may be half applied.
  absl::Status Run(const absl::StatusOr<Launches>& launches);

  // Waits for the stream, and makes the workspace ready for another call.
  void Reset();
  // The stream must be idle.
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
