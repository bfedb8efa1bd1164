#include "common/wire/envelope.h"

#include <google/protobuf/empty.pb.h>
#include <google/protobuf/wire_format_lite.h>

#include <climits>

#include "common/wire/codec.h"
#include "common/wire/slices.h"

namespace sparseops {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedOutputStream;

constexpr uint8_t kMessageTag = BytesTag(v1::SessionRequest::kMessageFieldNumber);
static_assert(kMessageTag == BytesTag(v1::SessionReply::kMessageFieldNumber));

// Gives each tensor its place in a region.
class Places {
 public:
  explicit Places(const Region& region) : region_(region) {}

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

grpc::ByteBuffer Part(const grpc::ByteBuffer& buffer, size_t begin, size_t size) {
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
  int field = 0;  // the bytes of the last field `message` are [field, begin + size)
  int begin = 0;
  int size = 0;
  SliceReader scanner(buffer);
  const bool parsed = scanner.ReadAll([&] {
    const int position = scanner.position();
    // A network thread does this, and must not walk through millions of small fields.
    if (position - size > max_field_bytes) {
      return scanner.stream().Skip(static_cast<int>(buffer.Length()) - position);
    }
    const uint32_t tag = scanner.stream().ReadTag();
    if (tag != kMessageTag) return WireFormatLite::SkipField(&scanner.stream(), tag);
    if (!scanner.ReadLength(size)) return false;
    field = position;
    begin = scanner.position();
    return scanner.stream().Skip(size);
  });
  if (!parsed) return Malformed();

  const int after = static_cast<int>(buffer.Length()) - begin - size;
  RETURN_IF_ERROR(CheckFieldBytes(field + after, max_field_bytes));
  std::string fields(field + after, '\0');
  SliceReader reader(buffer);
  reader.Copy(0, field, fields.data());
  reader.Copy(begin + size, after, fields.data() + field);
  if (!envelope.ParseFromString(fields)) return Malformed();
  return Part(buffer, begin, size);
}

void MoveToRegion(const Region& region, grpc::ByteBuffer& message, SharedTensors& shared) {
  const auto size = static_cast<int64_t>(message.Length());
  if (size < kMinSharedBytes || size > region.size) return;
  google::protobuf::Empty others;  // keeps the fields that it does not know
  Places places(region);
  const auto tensors = Decode(message, others, [&](DType dtype, Shape shape) {
    return places.Next(dtype, std::move(shape));
  });
  if (!tensors.ok()) return;
  for (const auto& [name, tensor] : *tensors) {
    v1::Tensor& wire = *shared.Add();
    wire.set_name(name);
    wire.set_dtype(static_cast<v1::DataType>(tensor.dtype()));
    wire.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
  }
  if (shared.SpaceUsedExcludingSelfLong() > kMaxEnvelopeBytes / 2) return shared.Clear();
  message = Encode(others);
}

absl::Status TakeFromRegion(const Region& region, const SharedTensors& shared,
                            grpc::ByteBuffer& message) {
  if (shared.empty()) return absl::OkStatus();
  if (region.size == 0) return Invalid("the message has shared tensors, but there is no region");
  Places places(region);
  const auto place = [&](const v1::Tensor& wire) -> absl::StatusOr<Tensor> {
    ASSIGN_OR_RETURN(const DType dtype, DTypeFromWire(wire.dtype()));
    return places.Next(dtype, Shape(wire.shape().begin(), wire.shape().end()));
  };
  std::vector<NamedTensor> tensors;
  for (const v1::Tensor& wire : shared) {
    const absl::StatusOr<Tensor> tensor = place(wire);
    if (!tensor.ok()) return Within(Cat("tensor ", Quoted(wire.name())), tensor.status());
    tensors.push_back({wire.name(), *tensor});
  }
  // They go first, so that no field of the sender's can make a parser read on into the region.
  message = Join(Encode(google::protobuf::Empty(), tensors), message);
  return absl::OkStatus();
}

}  // namespace sparseops
