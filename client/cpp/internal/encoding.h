// Encodes the client's requests, and decodes the replies to them. These are pure functions.
#pragma once

#include <optional>
#include <vector>

#include "client/cpp/internal/plan.h"
#include "common/wire/messages.h"
#include "common/wire/on_stack.h"
#include "sparseops/types.h"

namespace sparseops::client {

using Encoded = absl::StatusOr<Message>;

// Encodes a request that has no tensors as the message `Wire`.
template <typename Wire, typename Request>
Message EncodeAs(const Request& request) {
  Wire wire;
  ToWire(request, wire);
  return Message(wire);
}

// Makes long keys, lengths and offsets int32 if they all fit, which halves their bytes.
std::vector<NamedTensor> NarrowIndices(std::vector<NamedTensor> tensors);

// Refuses a request that is too large for protobuf. For a client of shared memory the message holds
// its tensors by reference, so that a session can copy them straight into its region.
Encoded EncodeWithTensors(const PlanContext& context, const google::protobuf::MessageLite& wire,
                          std::span<const NamedTensor> tensors);

// Encodes any request as the message `Wire`, together with its tensors.
template <typename Wire, typename Request>
Encoded EncodeRequest(const PlanContext& context, const Request& request) {
  OnStack<Wire> wire;
  ToWire(request, *wire);
  if constexpr (requires { api::TensorsOf(request); }) {
    return EncodeWithTensors(context, *wire, NarrowIndices(api::TensorsOf(request)));
  } else if constexpr (requires { request.inputs; }) {
    return EncodeWithTensors(context, *wire, request.inputs);  // ops must see the given dtypes
  } else {
    return Message(*wire);
  }
}

// Decodes a reply into `wire`, and returns its tensors. A malformed reply is the server's fault, so
// the error is INTERNAL. The first tensor is decoded into `out` if it has that dtype and shape.
absl::StatusOr<std::vector<NamedTensor>> DecodeReply(const Message& message,
                                                     google::protobuf::MessageLite& wire,
                                                     const Tensor* out = nullptr);

// Decodes a reply that has no tensors from the message `Wire`.
template <typename Wire>
auto DecodeAs(const Message& message) -> decltype(FromWire(Wire())) {
  Wire wire;
  RETURN_IF_ERROR(DecodeReply(message, wire).status());
  return FromWire(std::as_const(wire));
}

// Decodes a TensorsReply or a ChangeReply. If `count` is given, it must have that many tensors.
absl::StatusOr<api::Reply> DecodeResult(const Message& message,
                                        std::optional<size_t> count = std::nullopt,
                                        const Tensor* out = nullptr);

// Returns a tensor that owns a copy of the data.
absl::StatusOr<Tensor> CopyOf(const Tensor& tensor);

// Returns a tensor with the same data that a plan can still read after the call has returned.
absl::StatusOr<Tensor> Retain(const PlanContext& context, const Tensor& tensor);

}  // namespace sparseops::client
