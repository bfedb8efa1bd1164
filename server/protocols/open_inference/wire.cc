#include "server/protocols/open_inference/wire.h"

#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <climits>
#include <tuple>

#include "common/wire/codec.h"
#include "common/wire/slices.h"
#include "server/protocols/open_inference/datatypes.h"

namespace sparseops::kserve {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedOutputStream;
using inference::ModelInferRequest;
using inference::ModelInferResponse;
using inference::ModelStreamInferResponse;

constexpr uint8_t kIdTag = BytesTag(ModelInferRequest::kIdFieldNumber);
constexpr uint8_t kRawInputTag = BytesTag(ModelInferRequest::kRawInputContentsFieldNumber);
constexpr uint8_t kRawOutputTag = BytesTag(ModelInferResponse::kRawOutputContentsFieldNumber);
constexpr uint8_t kResponseTag = BytesTag(ModelStreamInferResponse::kInferResponseFieldNumber);

absl::Status Malformed() { return Invalid("the message is not a valid ModelInferRequest"); }

// The tag and length that come before a field's bytes.
grpc::Slice FieldHeader(uint8_t tag, size_t length) {
  uint8_t header[11] = {tag};
  return {header, static_cast<size_t>(CodedOutputStream::WriteVarint64ToArray(length, header + 1) -
                                      header)};
}

}  // namespace

absl::StatusOr<RawRanges> DecodeRequest(const grpc::ByteBuffer& buffer,
                                        ModelInferRequest& request) {
  if (!buffer.Valid()) return Invalid("the call carried no message");
  if (buffer.Length() >= INT_MAX) return Invalid("the message is over protobuf's limit of 2 GiB");
  const int size = static_cast<int>(buffer.Length());
  RawRanges raw;
  int field_bytes = size;
  SliceReader finder(buffer);
  const bool parsed = finder.ReadAll([&] {
    const int field_begin = finder.position();
    const uint32_t tag = finder.stream().ReadTag();
    if (tag != kRawInputTag) return WireFormatLite::SkipField(&finder.stream(), tag);
    int length = 0;
    if (!finder.ReadLength(length)) return false;
    raw.push_back({field_begin, finder.position(), finder.position() + length});
    field_bytes -= raw.back().end - field_begin;
    return finder.stream().Skip(length) && raw.size() <= kMaxTensors;
  });
  if (raw.size() > kMaxTensors) {
    return Invalid("raw_input_contents has more than ", kMaxTensors, " entries");
  }
  if (!parsed) return Malformed();
  if (field_bytes > kMaxFieldBytes) {
    return Invalid("the request has ", field_bytes,
                   " bytes outside raw_input_contents; the limit is ", kMaxFieldBytes,
                   ", so send large tensors raw");
  }

  std::string fields(field_bytes, '\0');
  char* next = fields.data();
  SliceReader reader(buffer);
  int gap = 0;
  for (const RawRange& range : raw) {
    reader.Copy(gap, range.field_begin - gap, next);
    next += range.field_begin - std::exchange(gap, range.end);
  }
  reader.Copy(gap, size - gap, next);
  ASSIGN_OR_RETURN(const bool valid, Parse(fields, request));
  if (!valid) return Malformed();
  return raw;
}

std::string FindRequestId(const grpc::ByteBuffer& buffer) {
  std::string id;
  if (!buffer.Valid() || buffer.Length() >= INT_MAX) return id;
  SliceReader reader(buffer);
  reader.ReadAll([&] {
    const uint32_t tag = reader.stream().ReadTag();
    if (tag != kIdTag) return WireFormatLite::SkipField(&reader.stream(), tag);
    int length = 0;
    return reader.ReadLength(length) && length <= kMaxFieldBytes &&
           reader.stream().ReadString(&id, length);
  });
  // No reply could carry one that is not UTF-8.
  ModelInferRequest check;
  check.set_id(id);
  return check.ParseFromString(check.SerializeAsString()) ? id : "";
}

absl::StatusOr<std::vector<NamedTensor>> DecodeInputs(const grpc::ByteBuffer& buffer,
                                                      const ModelInferRequest& request,
                                                      const RawRanges& raw, SharedTensors& shared,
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
  const RawRange* next_raw = raw.data();
  const auto read = [&](const WireInput& input) {
    const bool any_bits = input.name() == key_input;
    if (SharedTensors::IsShared(input)) return shared.Read(input, any_bits);
    if (raw.empty()) return ReadInput(input, nullptr, any_bits);
    const RawRange& range = *next_raw++;
    const RawContents contents = {range.end - range.begin, [&reader, &range](void* out) {
                                    reader.Copy(range.begin, range.end - range.begin, out);
                                    return absl::OkStatus();
                                  }};
    return ReadInput(input, &contents, any_bits);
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

grpc::ByteBuffer EncodeResponse(ModelInferResponse& response, std::span<const NamedTensor> outputs,
                                const SharedTensors& shared, bool for_stream) {
  for (const auto& [name, tensor] : outputs) {
    ModelInferResponse::InferOutputTensor& output = *response.add_outputs();
    output.set_name(name);
    output.set_datatype(DatatypeName(tensor.dtype()));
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
  return {slices.data(), slices.size()};
}

}  // namespace sparseops::kserve
