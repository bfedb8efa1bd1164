#include "common/wire/envelope.h"

#include <climits>

#include "common/wire/slices.h"

namespace sparseops {
namespace {

using google::protobuf::io::CodedOutputStream;

constexpr uint8_t kMessageTag = BytesTag(v1::SessionRequest::kMessageFieldNumber);
static_assert(kMessageTag == BytesTag(v1::SessionReply::kMessageFieldNumber));

// Lays tensors out one after another from the start of a region, as service.proto describes.
class RegionLayout {
 public:
  explicit RegionLayout(const Region& region) : region_(region) {}

  absl::StatusOr<Tensor> Next(DType dtype, Shape shape) {
    constexpr int64_t kAlignment = 64;
    ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(dtype, shape));
    const int64_t start = (end_ + kAlignment - 1) / kAlignment * kAlignment;
    end_ = start + bytes;
    if (end_ > region_.size) {
      return Invalid("it ends at byte ", end_, ", but the shared region has ", region_.size);
    }
    return Tensor(dtype, std::move(shape), {region_.data, region_.data.get() + start});
  }

 private:
  const Region& region_;
  int64_t end_ = 0;
};

// A part of `buffer`, which shares its slices.
grpc::ByteBuffer Subrange(const grpc::ByteBuffer& buffer, size_t begin, size_t size) {
  std::vector<grpc::Slice> slices;
  buffer.Dump(&slices);
  for (grpc::Slice& slice : slices) {
    const size_t skipped = std::min(begin, slice.size());
    const size_t kept = std::min(size, slice.size() - skipped);
    slice = slice.sub(skipped, skipped + kept);
    begin -= skipped;
    size -= kept;
  }
  std::erase_if(slices, [](const grpc::Slice& slice) { return slice.size() == 0; });
  return {slices.data(), slices.size()};
}

}  // namespace

grpc::ByteBuffer Wrap(const google::protobuf::MessageLite& envelope,
                      const grpc::ByteBuffer& message) {
  const size_t size = message.Length();
  const grpc::Slice head(envelope.ByteSizeLong() + 1 + CodedOutputStream::VarintSize64(size));
  uint8_t* out = envelope.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(head.begin()));
  *out++ = kMessageTag;
  CodedOutputStream::WriteVarint64ToArray(size, out);
  return Join({&head, 1}, message);
}

absl::StatusOr<grpc::ByteBuffer> Unwrap(const grpc::ByteBuffer& buffer,
                                        google::protobuf::MessageLite& envelope,
                                        int max_field_bytes) {
  if (!buffer.Valid() || buffer.Length() >= INT_MAX) return Malformed();
  // As in protobuf, the last of several `message` fields counts. A network thread does this scan,
  // so it must stop before it has walked through millions of small fields.
  FieldRange message;
  const auto keep_last = [&](const FieldRange& range, SliceReader& /*value*/) {
    message = range;
    return true;
  };
  if (!ScanFields(buffer, kMessageTag, keep_last, max_field_bytes)) return Malformed();
  RETURN_IF_ERROR(CheckFieldBytes(SizeWithout(buffer, {&message, 1}), max_field_bytes));
  if (!envelope.ParseFromString(CopyWithout(buffer, {&message, 1}))) return Malformed();
  return Subrange(buffer, message.value, message.value_size());
}

bool BelongsInRegion(const Region& region, const Message& message) {
  if (region.size == 0) return false;
  const int64_t size = message.size();
  if (size < kMinSharedBytes || size > region.size) return false;
  // The envelope describes each tensor, in its name and at most this many bytes more.
  constexpr size_t kDescriptionBytes = 128;
  size_t envelope_bytes = 0;
  RegionLayout layout(region);
  for (const auto& [name, tensor] : message.tensors) {
    envelope_bytes += name.size() + kDescriptionBytes;
    if (!layout.Next(tensor.dtype(), tensor.shape()).ok()) return false;
  }
  return envelope_bytes <= kMaxEnvelopeBytes / 2;
}

void MoveToRegion(const Region& region, Message& message, SharedTensors& shared) {
  if (!BelongsInRegion(region, message)) return message.EncodeTensors();
  RegionLayout layout(region);
  for (const auto& [name, tensor] : message.tensors) {
    CopyData(tensor, *layout.Next(tensor.dtype(), tensor.shape()));
    v1::Tensor& wire = *shared.Add();
    wire.set_name(name);
    wire.set_dtype(static_cast<v1::DataType>(tensor.dtype()));
    wire.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
  }
  message.tensors.clear();
}

absl::Status TakeFromRegion(const Region& region, const SharedTensors& shared, Message& message) {
  if (shared.empty()) return absl::OkStatus();
  if (region.size == 0) return Invalid("the message has shared tensors, but there is no region");
  RegionLayout layout(region);
  const auto locate = [&](const v1::Tensor& wire) -> absl::StatusOr<Tensor> {
    ASSIGN_OR_RETURN(const DType dtype, DTypeFromWire(wire.dtype()));
    return layout.Next(dtype, Shape(wire.shape().begin(), wire.shape().end()));
  };
  message.tensors.reserve(shared.size());
  for (const v1::Tensor& wire : shared) {
    absl::StatusOr<Tensor> tensor = locate(wire);
    if (!tensor.ok()) return Within(Cat("tensor ", Quoted(wire.name())), tensor.status());
    message.tensors.push_back({wire.name(), *std::move(tensor)});
  }
  return absl::OkStatus();
}

}  // namespace sparseops
