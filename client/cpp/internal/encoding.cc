#include "client/cpp/internal/encoding.h"

#include <climits>

#include "client/cpp/internal/cluster.h"
#include "kernels/base/buffer.h"

namespace sparseops::client {
namespace {

// Replaces a long int64 tensor by an int32 one, if all its values fit.
void Narrow(Tensor& indices) {
  constexpr int64_t kMinSize = 2048;
  if (indices.dtype() != DType::kInt64 || indices.size() < kMinSize) return;
  const auto wide = indices.span<const uint64_t>();
  if (wide[0] > INT32_MAX) return;  // this spares hashed keys the whole pass
  Buffer<int32_t> narrow(wide.size());
  uint64_t all_bits = 0;
  for (size_t i = 0; i < wide.size(); ++i) {
    all_bits |= wide[i];
    narrow[i] = static_cast<int32_t>(wide[i]);
  }
  if (all_bits <= INT32_MAX) indices = Tensor::Of(std::move(narrow), indices.shape());
}

absl::Status CheckSize(std::span<const NamedTensor> tensors) {
  constexpr int64_t kMaxTensorBytes = INT_MAX - 2 * kMaxFieldBytes;
  int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    ASSIGN_OR_RETURN(const int64_t size, Within(name, ByteSize(tensor.dtype(), tensor.shape())));
    if ((bytes += size) > kMaxTensorBytes) {
      return absl::ResourceExhaustedError(
          Cat(name, " brings the request to ", bytes, " bytes; no message can reach 2 GiB"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<NamedTensor> NarrowIndices(std::vector<NamedTensor> tensors) {
  for (auto& [name, tensor] : tensors) {
    const std::string_view view = name;
    if (view == "keys" || view == "lengths" || view == "offsets") Narrow(tensor);
  }
  return tensors;
}

Encoded EncodeWithTensors(const PlanContext& context, const google::protobuf::MessageLite& wire,
                          std::span<const NamedTensor> tensors) {
  RETURN_IF_ERROR(CheckSize(tensors));
  Message message;
  if (!context.cluster.shared_memory()) {
    Encode(wire, tensors).Swap(&message.encoded);
    return message;
  }
  Encode(wire).Swap(&message.encoded);
  message.tensors.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) {
    ASSIGN_OR_RETURN(Tensor retained, Retain(context, tensor));
    message.tensors.push_back({name, std::move(retained)});
  }
  return message;
}

absl::StatusOr<std::vector<NamedTensor>> DecodeReply(const Message& message,
                                                     google::protobuf::MessageLite& wire,
                                                     const Tensor* out) {
  const auto allocate = [&](DType dtype, Shape shape) -> absl::StatusOr<Tensor> {
    const Tensor* const first = std::exchange(out, nullptr);
    if (first != nullptr && first->dtype() == dtype && first->shape() == shape) return *first;
    return Tensor::Allocate(dtype, std::move(shape));
  };
  auto tensors = Decode(message, wire, allocate, INT_MAX);
  if (tensors.ok() || !absl::IsInvalidArgument(tensors.status())) return tensors;
  return absl::InternalError(Cat("the server's reply: ", tensors.status().message()));
}

absl::StatusOr<api::Reply> DecodeResult(const Message& message, std::optional<size_t> count,
                                        const Tensor* out) {
  OnStack<v1::TensorsReply> wire;
  ASSIGN_OR_RETURN(std::vector<NamedTensor> tensors, DecodeReply(message, *wire, out));
  if (count && tensors.size() != *count) {
    return absl::InternalError(
        Cat("the server's reply has ", tensors.size(), " tensors, not ", *count));
  }
  ASSIGN_OR_RETURN(api::Reply reply, FromWire(*wire));
  reply.tensors = std::move(tensors);
  return reply;
}

absl::StatusOr<Tensor> CopyOf(const Tensor& tensor) {
  ASSIGN_OR_RETURN(Tensor copy, Tensor::Allocate(tensor.dtype(), tensor.shape()));
  CopyData(tensor, copy);
  return copy;
}

absl::StatusOr<Tensor> Retain(const PlanContext& context, const Tensor& tensor) {
  RETURN_IF_ERROR(ByteSize(tensor.dtype(), tensor.shape()).status());
  return context.async && !tensor.owns_data() ? CopyOf(tensor) : tensor;
}

}  // namespace sparseops::client
