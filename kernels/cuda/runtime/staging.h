#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cuda/runtime/context.h"
#include "kernels/cuda/runtime/upload_list.h"

namespace sparseops::cuda {

// A stream, and the ring of pinned buffers through which its copies go. Only pinned memory is
// copied while kernels run. In a large copy the host works on one buffer while another travels.
class Staging {
 public:
  static constexpr int kBuffers = 4;

  static absl::StatusOr<Staging> Create(Context& context, int64_t buffer_bytes);

  cudaStream_t stream() const { return stream_.get(); }

  // Returns once the host's arrays have been read.
  absl::Status Upload(const UploadList& uploads, void* device);
  // Returns once the bytes have arrived.
  absl::Status Download(const void* device, int64_t bytes, void* host);
  // Waits for all the work given to the stream.
  absl::Status Finish();

 private:
  struct PinnedBuffer {
    std::byte* data;
    EventHandle done;  // follows the last copy that uses the buffer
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
  // Where the next upload goes.
  int current_ = 0;
  int64_t filled_ = 0;
};

}  // namespace sparseops::cuda
