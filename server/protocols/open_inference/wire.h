// Inference messages to and from gRPC buffers. Raw contents are handled apart from protobuf, so an
// input is copied once and a large output not at all.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/core/tensor.h"
#include "open_inference.pb.h"
#include "server/protocols/open_inference/shared_tensors.h"

namespace sparseops::kserve {

// Where an entry of raw_input_contents lies in a buffer.
struct RawRange {
  int field_begin;
  int begin;
  int end;
};
using RawRanges = absl::InlinedVector<RawRange, 4>;

// Fills in all of `request` but its raw contents, and finds those.
absl::StatusOr<RawRanges> DecodeRequest(const grpc::ByteBuffer& buffer,
                                        inference::ModelInferRequest& request);

// The id of a request, whatever else is wrong with it; empty if it cannot be found.
std::string FindRequestId(const grpc::ByteBuffer& buffer);

// The input named `key_input` takes any 64 bits.
absl::StatusOr<std::vector<NamedTensor>> DecodeInputs(const grpc::ByteBuffer& buffer,
                                                      const inference::ModelInferRequest& request,
                                                      const RawRanges& raw, SharedTensors& shared,
                                                      std::optional<std::string_view> key_input);

// Adds `outputs` to `response`, without the bytes of shared ones. For a stream, it goes inside a
// ModelStreamInferResponse.
grpc::ByteBuffer EncodeResponse(inference::ModelInferResponse& response,
                                std::span<const NamedTensor> outputs, const SharedTensors& shared,
                                bool for_stream);

}  // namespace sparseops::kserve
