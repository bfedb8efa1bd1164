#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cuda/runtime/context.h"
#include "kernels/cuda/runtime/upload_list.h"

namespace sparseops::cuda {

// Owns a CUDA stream, and a ring of pinned host buffers through which all its copies go. CUDA can
// overlap a copy with kernels only if the host memory is pinned. During a large copy, the host
// fills or empties one buffer while the GPU transfers another.
//
// It is used by one thread at a time, and the context must outlive it.
class Staging {
 public:
  static constexpr int kBuffers = 4;

  static absl::StatusOr<Staging> Create(Context& context, int64_t buffer_bytes);

  cudaStream_t stream() const { return stream_.get(); }

  // Enqueues a copy of the list's block to `device`. The host arrays have been read by the time it
  // returns.
  absl::Status Upload(const UploadList& uploads, void* device);
  // Copies from `device` to `host`, and waits until the bytes have arrived.
  absl::Status Download(const void* device, int64_t bytes, void* host);
  // Waits for all the work that has been enqueued on the stream.
  absl::Status Finish();

 private:
  struct PinnedBuffer {
    std::byte* data;
    EventHandle done;  // recorded after the last copy that uses the buffer
  };

  Staging(Context& context, int64_t buffer_bytes)
      : context_(&context), buffer_bytes_(buffer_bytes) {}

  absl::Status RecordEvent(const PinnedBuffer& buffer);
  absl::Status AwaitEvent(const PinnedBuffer& buffer);

  Context* context_;
  int64_t buffer_bytes_;
  StreamHandle stream_;
  Memory pinned_;
  std::array<PinnedBuffer, kBuffers> buffers_ = {};
  // The next upload goes to buffer `current_`, after its first `filled_` bytes.
  int current_ = 0;
  int64_t filled_ = 0;
};

}  // namespace sparseops::cuda
