#include "client/cpp/internal/encoding.h"

#include <climits>
#include <cstring>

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

template <typename Request>
std::vector<NamedTensor> NarrowedTensorsOf(const Request& request) {
  std::vector<NamedTensor> tensors = api::TensorsOf(request);
  for (auto& [name, tensor] : tensors) {
    const std::string_view view = name;
    if (view == "keys" || view == "lengths" || view == "offsets") Narrow(tensor);
  }
  return tensors;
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

template <typename Wire, typename Request>
Encoded EncodeWith(const Request& request, std::span<const NamedTensor> tensors) {
  RETURN_IF_ERROR(CheckSize(tensors));
  OnStack<Wire> wire;
  ToWire(request, *wire);
  return Encode(*wire, tensors);
}

}  // namespace

Encoded EncodeRequest(const api::LookupRequest& request) {
  return EncodeWith<v1::LookupRequest>(request, NarrowedTensorsOf(request));
}

Encoded EncodeRequest(const api::UpdateRequest& request) {
  return EncodeWith<v1::UpdateRequest>(request, NarrowedTensorsOf(request));
}

Encoded EncodeRequest(Rpc rpc, const api::RowsRequest& request) {
  if (rpc == Rpc::kRead) return EncodeWith<v1::ReadRequest>(request, NarrowedTensorsOf(request));
  if (rpc == Rpc::kWrite) return EncodeWith<v1::WriteRequest>(request, NarrowedTensorsOf(request));
  return EncodeWith<v1::DeleteRequest>(request, NarrowedTensorsOf(request));
}

Encoded EncodeRequest(const api::OpRequest& request) {
  return EncodeWith<v1::CallOpRequest>(request, request.inputs);
}

Encoded EncodeRequest(const api::ProgramRequest& request) {
  return EncodeWith<v1::RunProgramRequest>(request, request.inputs);
}

absl::StatusOr<std::vector<NamedTensor>> DecodeReply(const grpc::ByteBuffer& buffer,
                                                     google::protobuf::MessageLite& wire,
                                                     const Tensor* out) {
  const auto allocate = [&](DType dtype, Shape shape) -> absl::StatusOr<Tensor> {
    const Tensor* const first = std::exchange(out, nullptr);
    if (first != nullptr && first->dtype() == dtype && first->shape() == shape) return *first;
    return Tensor::Allocate(dtype, std::move(shape));
  };
  auto tensors = Decode(buffer, wire, allocate, INT_MAX);
  if (tensors.ok() || !absl::IsInvalidArgument(tensors.status())) return tensors;
  return absl::InternalError(Cat("the server's reply: ", tensors.status().message()));
}

absl::StatusOr<api::Reply> DecodeResult(const grpc::ByteBuffer& buffer, std::optional<size_t> count,
                                        const Tensor* out) {
  OnStack<v1::TensorsReply> wire;
  ASSIGN_OR_RETURN(std::vector<NamedTensor> tensors, DecodeReply(buffer, *wire, out));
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
  if (tensor.bytes() > 0) std::memcpy(copy.data(), tensor.data(), tensor.bytes());
  return copy;
}

}  // namespace sparseops::client
