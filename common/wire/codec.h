// Encodes and decodes requests and replies. Their `tensors` field bypasses protobuf, which would
// copy the data more often. The bytes on the wire are still ordinary protobuf.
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
// The limit for all of a message but its tensors. It is low because a parsed field can take 30
// times its size on the wire.
inline constexpr int kMaxFieldBytes = 4 << 20;

// A request or a reply on its way between a transport and the code that makes or reads it: encoded
// protobuf fields, plus tensors by reference.
//
// A sender leaves its tensors unencoded, so that the transport can choose between the socket and a
// shared region. A receiver finds those that came over the socket still inside `encoded`, and those
// that came through a region in `tensors`. The other process may still write to the latter, so read
// a message only with Decode, which copies both kinds.
//
// Copies share the bytes and the tensors' data. One thread at a time may use each copy.
struct Message {
  Message() = default;
  explicit Message(const google::protobuf::MessageLite& proto,
                   std::vector<NamedTensor> tensors = {});
  // Takes over bytes that already hold the whole message.
  explicit Message(grpc::ByteBuffer&& whole) { encoded.Swap(&whole); }
  Message(const Message&) = default;
  // ByteBuffer cannot be moved, and a copy of it allocates, so these swap it.
  Message(Message&& other) noexcept : tensors(std::move(other.tensors)) {
    encoded.Swap(&other.encoded);
  }
  Message& operator=(Message other) noexcept {
    encoded.Swap(&other.encoded);
    tensors.swap(other.tensors);
    return *this;
  }

  // The bytes that it would take on a socket.
  int64_t size() const;
  // Appends `tensors` to `encoded` as Encode would, which makes that the whole message.
  void EncodeTensors();

  grpc::ByteBuffer encoded;
  std::vector<NamedTensor> tensors;
};

// Encodes `proto` with `tensors` appended. A large tensor that owns its data is not copied: the
// buffer keeps it alive. A view is always copied, since gRPC may still be sending after a call has
// timed out.
grpc::ByteBuffer Encode(const google::protobuf::MessageLite& proto,
                        std::span<const NamedTensor> tensors = {});

// Provides the memory for a tensor that is being decoded.
using TensorAllocator = absl::FunctionRef<absl::StatusOr<Tensor>(DType, Shape)>;

// Fills in all of `proto` but its tensors, and returns those, each copied exactly once. The tensors
// that a Message holds by reference come first.
absl::StatusOr<std::vector<NamedTensor>> Decode(const Message& message,
                                                google::protobuf::MessageLite& proto,
                                                TensorAllocator allocate = Tensor::Allocate,
                                                int max_field_bytes = kMaxFieldBytes);
absl::StatusOr<std::vector<NamedTensor>> Decode(const grpc::ByteBuffer& buffer,
                                                google::protobuf::MessageLite& proto,
                                                TensorAllocator allocate = Tensor::Allocate,
                                                int max_field_bytes = kMaxFieldBytes);

// Parses `bytes`, and returns whether they are valid. An error means that memory was refused.
absl::StatusOr<bool> Parse(const std::string& bytes, google::protobuf::MessageLite& proto);

// Puts two encoded messages one after the other. They then read as one with the fields of both.
grpc::ByteBuffer Join(const grpc::ByteBuffer& first, const grpc::ByteBuffer& second);

// Copies between host tensors of one size. It does nothing if both have the same memory.
void CopyData(const Tensor& from, const Tensor& to);

absl::StatusOr<DType> DTypeFromWire(int32_t dtype);
// Refuses a buffer that holds no message, or one too large for protobuf.
absl::Status CheckReadable(const grpc::ByteBuffer& buffer);
absl::Status CheckFieldBytes(int bytes, int limit = kMaxFieldBytes);
// The error for bytes that are not valid protobuf.
absl::Status Malformed();

}  // namespace sparseops
