// Messages to and from gRPC buffers, with the `tensors` field handled apart from protobuf.
// The bytes on the wire are ordinary protobuf.
#pragma once

#include <google/protobuf/message_lite.h>
#include <grpcpp/support/byte_buffer.h>

#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/core/tensor.h"

namespace sparseops {

inline constexpr int kMaxTensors = 1 << 16;
// For all of a message but its tensors. Parsed, a field can take 30 times its size on the wire.
inline constexpr int kMaxFieldBytes = 4 << 20;

// `message` with `tensors` appended. A large tensor that owns its data is not copied: the buffer
// holds on to it. A view always is, since gRPC may still be sending after a call has timed out.
grpc::ByteBuffer Encode(const google::protobuf::MessageLite& message,
                        std::span<const NamedTensor> tensors = {});

// Gives the memory for a tensor that is being decoded.
using TensorAllocator = absl::FunctionRef<absl::StatusOr<Tensor>(DType, Shape)>;

// Fills in all of `message` but its tensors, which are returned, each copied once.
absl::StatusOr<std::vector<NamedTensor>> Decode(const grpc::ByteBuffer& buffer,
                                                google::protobuf::MessageLite& message,
                                                TensorAllocator allocate = Tensor::Allocate,
                                                int max_field_bytes = kMaxFieldBytes);

// Whether `bytes` are a valid `message`. The error is a refusal of the memory that it would take.
absl::StatusOr<bool> Parse(const std::string& bytes, google::protobuf::MessageLite& message);

// Two protobuf messages, one after the other, read as one with the fields of both.
grpc::ByteBuffer Join(const grpc::ByteBuffer& first, const grpc::ByteBuffer& second);

absl::StatusOr<DType> DTypeFromWire(int32_t dtype);
absl::Status CheckFieldBytes(int bytes, int limit = kMaxFieldBytes);
absl::Status Malformed();

}  // namespace sparseops
