// Encodes and decodes inference messages. Their raw contents bypass protobuf, so an input is copied
// once and a large output not at all.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <span>
#include <vector>

#include "common/wire/codec.h"
#include "common/wire/slices.h"
#include "open_inference.pb.h"
#include "server/protocols/open_inference/shared_tensors.h"

namespace sparseops::kserve {

// Fills in all of `request` but its raw contents, and returns where those lie.
absl::StatusOr<FieldRanges> DecodeRequest(const grpc::ByteBuffer& buffer,
                                          inference::ModelInferRequest& request);

// Returns the id of a request, whatever else is wrong with it, or an empty one if there is none.
std::string FindRequestId(const grpc::ByteBuffer& buffer);

// Copies each input from its raw contents, its typed contents or shared memory. The one named
// `key_input` holds keys, so it may have UINT64 values that do not fit in an int64.
absl::StatusOr<std::vector<NamedTensor>> DecodeInputs(const grpc::ByteBuffer& buffer,
                                                      const inference::ModelInferRequest& request,
                                                      const FieldRanges& raw, SharedTensors& shared,
                                                      std::optional<std::string_view> key_input);

// Encodes `response` with `outputs`, leaving out the bytes of those in shared memory. For a stream,
// it is wrapped in a ModelStreamInferResponse.
Message EncodeResponse(inference::ModelInferResponse& response,
                       std::span<const NamedTensor> outputs, const SharedTensors& shared,
                       bool for_stream);

}  // namespace sparseops::kserve
