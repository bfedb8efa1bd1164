#include "kernels/cuda/runtime/slot.h"

#include <utility>

namespace sparseops::cuda {

absl::StatusOr<Tensor> Slot::Allocate(DType dtype, Shape shape) {
  ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(dtype, shape));
  ASSIGN_OR_RETURN(void* data, Take(tensors_, bytes));
  return Tensor(dtype, std::move(shape), {std::shared_ptr<void>(), data}, Location::kDevice);
}

absl::StatusOr<Tensor> Slot::Import(const Tensor& tensor) {
  if (!tensor.on_host()) return tensor;
  ASSIGN_OR_RETURN(Tensor imported, Allocate(tensor.dtype(), tensor.shape()));
  Parcel parcel;
  const void* unused = nullptr;
  parcel.AddBytes<void>(tensor.data(), tensor.bytes(), &unused);
  busy_ = true;
  RETURN_IF_ERROR(staging_.Upload(parcel, imported.data()));
  return imported;
}

absl::StatusOr<Tensor> Slot::Export(const Tensor& tensor) {
  if (tensor.on_host()) {
    RETURN_IF_ERROR(Finish());
    return tensor;
  }
  ASSIGN_OR_RETURN(Tensor exported, Tensor::Allocate(tensor.dtype(), tensor.shape()));
  RETURN_IF_ERROR(staging_.Download(tensor.data(), tensor.bytes(), exported.data()));
  busy_ = false;
  return exported;
}

absl::Status Slot::Finish() {
  return std::exchange(busy_, false) ? staging_.Finish() : absl::OkStatus();
}

absl::Status Slot::Upload(const Parcel& parcel) {
  ASSIGN_OR_RETURN(void* block, Scratch(parcel.bytes()));
  for (const Parcel::Item& item : parcel.items()) {
    item.tell_address(static_cast<std::byte*>(block) + item.offset);
  }
  busy_ = true;
  return staging_.Upload(parcel, block);
}

absl::Status Slot::Run(const absl::StatusOr<Launches>& launches) {
  // Whatever uses the scratch next is behind these kernels in the stream.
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

void Slot::Reset() {
  Finish().IgnoreError();  // Health() keeps it
  for (Arena* arena : {&tensors_, &scratch_}) {
    arena->Rewind();
    arena->Trim();
  }
}

void Slot::FreeUnused() {
  tensors_.FreeUnused();
  scratch_.FreeUnused();
}

absl::StatusOr<void*> Slot::Take(Arena& arena, int64_t bytes) {
  absl::StatusOr<void*> memory = arena.Allocate(bytes);
  if (!absl::IsResourceExhausted(memory.status())) return memory;
  RETURN_IF_ERROR(Finish());
  FreeUnused();
  free_idle_memory_();
  return arena.Allocate(bytes);
}

}  // namespace sparseops::cuda
