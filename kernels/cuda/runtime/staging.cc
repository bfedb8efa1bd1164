#include "kernels/cuda/runtime/staging.h"

#include <algorithm>
#include <cstring>

namespace sparseops::cuda {
namespace {

// With these flags a thread sleeps while it waits for the GPU, which leaves its core to other
// calls.
constexpr unsigned kSleepingWait = cudaEventBlockingSync | cudaEventDisableTiming;

// Copies bytes [first, first + count) of the list's block to `out`. The padding between arrays is
// not written.
void Pack(const UploadList& uploads, int64_t first, int64_t count, std::byte* out) {
  const auto end_of = [](const UploadList::Item& item) { return item.offset + item.bytes; };
  for (auto item = std::ranges::upper_bound(uploads.items(), first, {}, end_of);
       item != uploads.items().end() && item->offset < first + count; ++item) {
    const int64_t begin = std::max(first, item->offset);
    const int64_t end = std::min(first + count, end_of(*item));
    std::memcpy(out + (begin - first),
                static_cast<const std::byte*>(item->data) + (begin - item->offset), end - begin);
  }
}

}  // namespace

absl::StatusOr<Staging> Staging::Create(Context& context, int64_t buffer_bytes) {
  Staging staging(context, buffer_bytes);
  ASSIGN_OR_RETURN(staging.stream_, context.CreateStream());
  ASSIGN_OR_RETURN(staging.pinned_, context.AllocatePinned(kBuffers * buffer_bytes));
  for (int i = 0; i < kBuffers; ++i) {
    staging.buffers_[i].data = static_cast<std::byte*>(staging.pinned_.get()) + i * buffer_bytes;
    ASSIGN_OR_RETURN(staging.buffers_[i].done, context.CreateEvent(kSleepingWait));
  }
  return staging;
}

absl::Status Staging::Upload(const UploadList& uploads, void* device) {
  for (int64_t sent = 0; sent < uploads.bytes();) {
    const int64_t count = std::min(uploads.bytes() - sent, buffer_bytes_);
    if (count > buffer_bytes_ - filled_) {
      RETURN_IF_ERROR(RecordEvent(buffers_[current_]));
      current_ = (current_ + 1) % kBuffers;
      filled_ = 0;
      RETURN_IF_ERROR(AwaitEvent(buffers_[current_]));
    }
    std::byte* staged = buffers_[current_].data + filled_;
    Pack(uploads, sent, count, staged);
    RETURN_IF_ERROR(
        context_->Require(cudaMemcpyAsync(static_cast<std::byte*>(device) + sent, staged, count,
                                          cudaMemcpyHostToDevice, stream()),
                          "copying to the GPU"));
    constexpr int64_t kCacheLine = 64;
    filled_ += (count + kCacheLine - 1) / kCacheLine * kCacheLine;
    sent += count;
  }
  return absl::OkStatus();
}

absl::Status Staging::Download(const void* device, int64_t bytes, void* host) {
  if (bytes == 0) return Finish();
  // The stream's order keeps these copies behind any upload that still needs a buffer.
  const int64_t pieces = (bytes + buffer_bytes_ - 1) / buffer_bytes_;
  const auto size = [&](int64_t piece) {
    return std::min(buffer_bytes_, bytes - piece * buffer_bytes_);
  };
  for (int64_t requested = 0, arrived = 0; arrived < pieces; ++arrived) {
    for (; requested < std::min(pieces, arrived + kBuffers); ++requested) {
      const PinnedBuffer& buffer = buffers_[requested % kBuffers];
      const std::byte* from = static_cast<const std::byte*>(device) + requested * buffer_bytes_;
      RETURN_IF_ERROR(context_->Require(
          cudaMemcpyAsync(buffer.data, from, size(requested), cudaMemcpyDeviceToHost, stream()),
          "copying from the GPU"));
      RETURN_IF_ERROR(RecordEvent(buffer));
    }
    const PinnedBuffer& buffer = buffers_[arrived % kBuffers];
    RETURN_IF_ERROR(AwaitEvent(buffer));
    std::memcpy(static_cast<std::byte*>(host) + arrived * buffer_bytes_, buffer.data,
                size(arrived));
  }
  filled_ = 0;
  return absl::OkStatus();
}

absl::Status Staging::Finish() {
  RETURN_IF_ERROR(RecordEvent(buffers_[current_]));
  RETURN_IF_ERROR(AwaitEvent(buffers_[current_]));
  filled_ = 0;
  return absl::OkStatus();
}

absl::Status Staging::RecordEvent(const PinnedBuffer& buffer) {
  return context_->Require(cudaEventRecord(buffer.done.get(), stream()), "recording an event");
}

// An event that was never recorded counts as reached.
absl::Status Staging::AwaitEvent(const PinnedBuffer& buffer) {
  return context_->Require(cudaEventSynchronize(buffer.done.get()), "waiting for a stream");
}

}  // namespace sparseops::cuda
