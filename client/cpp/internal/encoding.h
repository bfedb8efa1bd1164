// Encodes the client's requests, and decodes the replies to them. These are pure functions.
#pragma once

#include <optional>
#include <vector>

#include "common/wire/codec.h"
#include "common/wire/messages.h"
#include "common/wire/methods.h"
#include "common/wire/on_stack.h"
#include "sparseops/types.h"

namespace sparseops::client {

using Encoded = absl::StatusOr<grpc::ByteBuffer>;

// Encodes a request that has no tensors as the message `Wire`.
template <typename Wire, typename Request>
grpc::ByteBuffer EncodeAs(const Request& request) {
  Wire wire;
  ToWire(request, wire);
  return Encode(wire);
}

// These refuse a request that is too large for protobuf. Keys, lengths and offsets travel as int32
// if they all fit, which halves their bytes.
Encoded EncodeRequest(const api::LookupRequest& request);
Encoded EncodeRequest(const api::UpdateRequest& request);
Encoded EncodeRequest(Rpc rpc, const api::RowsRequest& request);
Encoded EncodeRequest(const api::OpRequest& request);
Encoded EncodeRequest(const api::ProgramRequest& request);

// Decodes a reply into `wire`, and returns its tensors. A malformed reply is the server's fault, so
// the error is INTERNAL. The first tensor is decoded into `out` if it has that dtype and shape.
absl::StatusOr<std::vector<NamedTensor>> DecodeReply(const grpc::ByteBuffer& buffer,
                                                     google::protobuf::MessageLite& wire,
                                                     const Tensor* out = nullptr);

// Decodes a reply that has no tensors from the message `Wire`.
template <typename Wire>
auto DecodeAs(const grpc::ByteBuffer& buffer) -> decltype(FromWire(Wire())) {
  Wire wire;
  RETURN_IF_ERROR(DecodeReply(buffer, wire).status());
  return FromWire(std::as_const(wire));
}

// Decodes a TensorsReply or a ChangeReply. If `count` is given, it must have that many tensors.
absl::StatusOr<api::Reply> DecodeResult(const grpc::ByteBuffer& buffer,
                                        std::optional<size_t> count = std::nullopt,
                                        const Tensor* out = nullptr);

// Returns a tensor that owns a copy of the data.
absl::StatusOr<Tensor> CopyOf(const Tensor& tensor);

}  // namespace sparseops::client
