#include "server/protocols/open_inference/wire.h"

#include <algorithm>
#include <tuple>

#include "server/protocols/open_inference/datatypes.h"

namespace sparseops::kserve {
namespace {

using inference::ModelInferRequest;
using inference::ModelInferResponse;
using inference::ModelStreamInferResponse;

constexpr uint8_t kIdTag = BytesTag(ModelInferRequest::kIdFieldNumber);
constexpr uint8_t kRawInputTag = BytesTag(ModelInferRequest::kRawInputContentsFieldNumber);
constexpr uint8_t kRawOutputTag = BytesTag(ModelInferResponse::kRawOutputContentsFieldNumber);
constexpr uint8_t kResponseTag = BytesTag(ModelStreamInferResponse::kInferResponseFieldNumber);

absl::Status MalformedRequest() { return Invalid("the message is not a valid ModelInferRequest"); }

}  // namespace

absl::StatusOr<FieldRanges> DecodeRequest(const grpc::ByteBuffer& buffer,
                                          ModelInferRequest& request) {
  RETURN_IF_ERROR(CheckReadable(buffer));
  FieldRanges raw;
  const bool scanned = ScanFields(buffer, kRawInputTag, [&](const FieldRange& range, SliceReader&) {
    raw.push_back(range);
    return raw.size() <= kMaxTensors;
  });
  if (raw.size() > kMaxTensors) {
    return Invalid("raw_input_contents has more than ", kMaxTensors, " entries");
  }
  if (!scanned) return MalformedRequest();
  if (const int field_bytes = SizeWithout(buffer, raw); field_bytes > kMaxFieldBytes) {
    return Invalid("the request has ", field_bytes,
                   " bytes outside raw_input_contents; the limit is ", kMaxFieldBytes,
                   ", so send large tensors raw");
  }
  ASSIGN_OR_RETURN(const bool valid, Parse(CopyWithout(buffer, raw), request));
  if (!valid) return MalformedRequest();
  return raw;
}

std::string FindRequestId(const grpc::ByteBuffer& buffer) {
  std::string id;
  if (!CheckReadable(buffer).ok()) return id;
  ScanFields(buffer, kIdTag, [&](const FieldRange& range, SliceReader& reader) {
    return range.value_size() <= kMaxFieldBytes &&
           reader.stream().ReadString(&id, range.value_size());
  });
  // No reply could carry an id that is not UTF-8.
  ModelInferRequest check;
  check.set_id(id);
  return check.ParseFromString(check.SerializeAsString()) ? id : "";
}

absl::StatusOr<std::vector<NamedTensor>> DecodeInputs(const grpc::ByteBuffer& buffer,
                                                      const ModelInferRequest& request,
                                                      const FieldRanges& raw, SharedTensors& shared,
                                                      std::optional<std::string_view> key_input) {
  if (request.inputs_size() > kMaxTensors) {
    return Invalid("there are more than ", kMaxTensors, " inputs");
  }
  const int64_t in_regions = std::ranges::count_if(request.inputs(), SharedTensors::IsShared);
  if (!raw.empty() && std::ssize(raw) != request.inputs_size() - in_regions) {
    return Invalid("there are ", request.inputs_size() - in_regions, " inputs",
                   in_regions > 0 ? " outside shared memory" : "", ", but raw_input_contents has ",
                   raw.size(), raw.size() == 1 ? " entry" : " entries");
  }
  SliceReader reader(buffer);
  const FieldRange* next_raw = raw.data();
  const auto read = [&](const WireInput& input) {
    const bool holds_keys = input.name() == key_input;
    if (SharedTensors::IsShared(input)) return shared.Read(input, holds_keys);
    if (raw.empty()) return ReadInput(input, nullptr, holds_keys);
    const FieldRange& range = *next_raw++;
    const RawContents contents = {range.value_size(), [&reader, &range](void* out) {
                                    reader.Copy(range.value, range.value_size(), out);
                                    return absl::OkStatus();
                                  }};
    return ReadInput(input, &contents, holds_keys);
  };
  std::vector<NamedTensor> tensors;
  tensors.reserve(request.inputs_size());
  for (const WireInput& input : request.inputs()) {
    absl::StatusOr<Tensor> tensor = read(input);
    if (!tensor.ok()) return Within(Cat("input ", Quoted(input.name())), tensor.status());
    tensors.push_back({input.name(), *std::move(tensor)});
  }
  return tensors;
}

Message EncodeResponse(ModelInferResponse& response, std::span<const NamedTensor> outputs,
                       const SharedTensors& shared, bool for_stream) {
  for (const auto& [name, tensor] : outputs) {
    ModelInferResponse::InferOutputTensor& output = *response.add_outputs();
    output.set_name(name);
    output.set_datatype(DatatypeName(ToWire(tensor.dtype())));
    output.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
  }
  absl::InlinedVector<grpc::Slice, 8> slices;
  const grpc::Slice& fields = slices.emplace_back(response.ByteSizeLong());
  std::ignore = response.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(fields.begin()));
  for (const auto& [name, tensor] : outputs) {
    // Triton's C++ client needs an entry for a shared output too.
    const auto bytes = static_cast<size_t>(shared.HasOutput(name) ? 0 : tensor.bytes());
    slices.push_back(FieldHeader(kRawOutputTag, bytes));
    if (bytes == 0) continue;
    slices.push_back(IsBorrowed(tensor) ? Borrow(tensor) : grpc::Slice(tensor.data(), bytes));
  }
  if (for_stream) {
    size_t size = 0;
    for (const grpc::Slice& slice : slices) size += slice.size();
    slices.insert(slices.begin(), FieldHeader(kResponseTag, size));
  }
  return Message(grpc::ByteBuffer(slices.data(), slices.size()));
}

}  // namespace sparseops::kserve
