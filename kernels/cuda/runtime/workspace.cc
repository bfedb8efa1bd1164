#include "kernels/cuda/runtime/workspace.h"

#include <utility>

namespace sparseops::cuda {

absl::StatusOr<Tensor> Workspace::Allocate(DType dtype, Shape shape) {
  ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(dtype, shape));
  ASSIGN_OR_RETURN(void* data, AllocateFrom(tensors_, bytes));
  return Tensor(dtype, std::move(shape), {std::shared_ptr<void>(), data}, Location::kDevice);
}

absl::StatusOr<Tensor> Workspace::ToDevice(const Tensor& tensor) {
  if (!tensor.on_host()) return tensor;
  ASSIGN_OR_RETURN(Tensor on_device, Allocate(tensor.dtype(), tensor.shape()));
  UploadList uploads;
  const void* unused = nullptr;
  uploads.AddBytes<void>(tensor.data(), tensor.bytes(), &unused);
  busy_ = true;
  RETURN_IF_ERROR(staging_.Upload(uploads, on_device.data()));
  return on_device;
}

absl::StatusOr<Tensor> Workspace::ToHost(const Tensor& tensor) {
  if (tensor.on_host()) {
    RETURN_IF_ERROR(Finish());
    return tensor;
  }
  ASSIGN_OR_RETURN(Tensor on_host_copy, Tensor::Allocate(tensor.dtype(), tensor.shape()));
  RETURN_IF_ERROR(staging_.Download(tensor.data(), tensor.bytes(), on_host_copy.data()));
  busy_ = false;
  return on_host_copy;
}

absl::Status Workspace::Finish() {
  return std::exchange(busy_, false) ? staging_.Finish() : absl::OkStatus();
}

absl::Status Workspace::Upload(const UploadList& uploads) {
  ASSIGN_OR_RETURN(void* block, Scratch(uploads.bytes()));
  for (const UploadList::Item& item : uploads.items()) {
    item.set_device_address(static_cast<std::byte*>(block) + item.offset);
  }
  busy_ = true;
  return staging_.Upload(uploads, block);
}

absl::Status Workspace::Run(const absl::StatusOr<Launches>& launches) {
  // The scratch memory can be handed out again already, because its next user is enqueued behind
  // these kernels.
  scratch_.Rewind();
  RETURN_IF_ERROR(launches.status());
  busy_ = true;
  for (size_t i = 0; i < launches->size(); ++i) {
    const cudaError_t error = (*launches)[i](stream());
    RETURN_IF_ERROR(i == 0 ? context_.Attempt(error, "launching a kernel")
                           : context_.Require(error, "launching a call's later kernel"));
  }
  return absl::OkStatus();
}

void Workspace::Reset() {
  Finish().IgnoreError();  // Context::Health() reports it
  for (Arena* arena : {&tensors_, &scratch_}) {
    arena->Rewind();
    arena->Trim();
  }
}

void Workspace::FreeUnused() {
  tensors_.FreeUnused();
  scratch_.FreeUnused();
}

absl::StatusOr<void*> Workspace::AllocateFrom(Arena& arena, int64_t bytes) {
  absl::StatusOr<void*> memory = arena.Allocate(bytes);
  if (!absl::IsResourceExhausted(memory.status())) return memory;
  RETURN_IF_ERROR(Finish());
  FreeUnused();
  free_idle_memory_();
  return arena.Allocate(bytes);
}

}  // namespace sparseops::cuda
