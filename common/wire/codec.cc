#include "common/wire/codec.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <climits>
#include <string>

#include "absl/container/inlined_vector.h"
#include "common/wire/slices.h"
#include "kernels/base/large_blocks.h"
#include "kernels/base/memory_meter.h"

namespace sparseops {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr uint8_t kTensorTag = BytesTag(15);
// The fields of v1::Tensor.
constexpr uint8_t kNameTag = BytesTag(1);
constexpr uint8_t kDTypeTag = VarintTag(2);
constexpr uint8_t kDimTag = VarintTag(3);
constexpr uint8_t kPackedDimsTag = BytesTag(3);
constexpr uint8_t kDataTag = BytesTag(4);

constexpr size_t kManyTensors = 128;
constexpr int64_t kSliceBytes = 256;  // about what it costs to borrow a tensor

size_t FieldSize(uint64_t value) { return 1 + CodedOutputStream::VarintSize64(value); }

// Writes a tag and a varint, which is a number or a length.
uint8_t* WriteField(uint8_t tag, uint64_t value, uint8_t* out) {
  *out++ = tag;
  return CodedOutputStream::WriteVarint64ToArray(value, out);
}

size_t EncodedSize(const NamedTensor& named) {
  const auto& [name, tensor] = named;
  size_t size = FieldSize(name.size()) + name.size() + FieldSize(static_cast<int>(tensor.dtype()));
  for (int64_t dim : tensor.shape()) size += FieldSize(dim);
  return size + FieldSize(tensor.bytes()) + tensor.bytes();
}

// Writes all that comes before the tensor's data.
uint8_t* WriteHeader(const NamedTensor& named, uint8_t* out) {
  const auto& [name, tensor] = named;
  out = WriteField(kTensorTag, EncodedSize(named), out);
  out = std::ranges::copy(name, WriteField(kNameTag, name.size(), out)).out;
  out = WriteField(kDTypeTag, static_cast<int>(tensor.dtype()), out);
  for (int64_t dim : tensor.shape()) out = WriteField(kDimTag, dim, out);
  return WriteField(kDataTag, tensor.bytes(), out);
}

// Large blocks are kept for reuse, whereas malloc would fault their pages in for each message.
grpc::Slice NewSlice(size_t size) {
  const auto bytes = static_cast<int64_t>(size);
  if (bytes >= kLargeBlockBytes) {
    const absl::StatusOr<Tensor> block = Tensor::Allocate(DType::kUInt8, {bytes});
    if (block.ok()) return Borrow(*block);
  }
  MemoryMeter::Require(bytes);
  MemoryMeter::Count(bytes);
  return grpc::Slice(size);
}

// Feeds protobuf's parser a little at a time, and ends the input once the call is out of memory.
class MeteredInput final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  static constexpr int kPieceBytes = 8 << 10;

  explicit MeteredInput(const std::string& bytes)
      : bytes_(bytes.data(), static_cast<int>(bytes.size()), kPieceBytes) {}

  bool Next(const void** data, int* size) override {
    status_.Update(MemoryMeter::Reserve(0));
    return status_.ok() && bytes_.Next(data, size);
  }
  void BackUp(int count) override { bytes_.BackUp(count); }
  bool Skip(int count) override { return bytes_.Skip(count); }
  int64_t ByteCount() const override { return bytes_.ByteCount(); }

  const absl::Status& status() const { return status_; }

 private:
  google::protobuf::io::ArrayInputStream bytes_;
  absl::Status status_;
};

// A tensor as the sender described it, and where its data lies in the buffer.
struct WireTensor {
  std::string name;
  uint32_t dtype = 0;
  Shape shape;  // cut off after one dim too many
  int data_begin = 0;
  int data_size = 0;
};

bool ReadTensorField(SliceReader& reader, WireTensor& tensor) {
  CodedInputStream& stream = reader.stream();
  const auto read_dim = [&] {
    uint64_t dim = 0;
    if (!stream.ReadVarint64(&dim)) return false;
    if (tensor.shape.size() <= kMaxRank) tensor.shape.push_back(static_cast<int64_t>(dim));
    return true;
  };
  switch (const uint32_t tag = stream.ReadTag()) {
    case kNameTag: {
      int length = 0;
      return reader.ReadLength(length) && stream.ReadString(&tensor.name, length);
    }
    case kDTypeTag:
      return stream.ReadVarint32(&tensor.dtype);
    case kDimTag:
      return read_dim();
    case kPackedDimsTag:
      return reader.ReadDelimited(read_dim);
    case kDataTag:
      if (!reader.ReadLength(tensor.data_size)) return false;
      tensor.data_begin = reader.position();
      return stream.Skip(tensor.data_size);
    default:
      return WireFormatLite::SkipField(&stream, tag);
  }
}

absl::Status CheckWireTensor(const WireTensor& tensor) {
  ASSIGN_OR_RETURN(const DType dtype, DTypeFromWire(static_cast<int32_t>(tensor.dtype)));
  if (tensor.shape.size() > kMaxRank) return Invalid("shape has more than ", kMaxRank, " dims");
  ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(dtype, tensor.shape));
  if (bytes == tensor.data_size) return absl::OkStatus();
  return Invalid(dtype, " of shape ", tensor.shape, " takes ", bytes, " bytes, but ",
                 tensor.data_size, " were received");
}

absl::Status CheckTensorCount(size_t count) {
  if (count <= kMaxTensors) return absl::OkStatus();
  return Invalid("the message has more than ", kMaxTensors, " tensors");
}

// Encodes `tensors` after `field_bytes` of other fields, which `write_fields` fills in. All that is
// copied goes into one allocation.
grpc::ByteBuffer EncodeAfter(size_t field_bytes, absl::FunctionRef<void(uint8_t*)> write_fields,
                             std::span<const NamedTensor> tensors) {
  // Copies of very many small tensors would add up.
  const auto borrows = [many = tensors.size() > kManyTensors](const Tensor& tensor) {
    return IsBorrowed(tensor) || (many && tensor.owns_data() && tensor.bytes() > kSliceBytes);
  };
  size_t copied_size = field_bytes;
  for (const NamedTensor& named : tensors) {
    const size_t size = EncodedSize(named);
    copied_size += FieldSize(size) + size - (borrows(named.tensor) ? named.tensor.bytes() : 0);
  }
  const grpc::Slice copied = NewSlice(copied_size);
  auto* const start = const_cast<uint8_t*>(copied.begin());
  write_fields(start);
  uint8_t* out = start + field_bytes;

  absl::InlinedVector<grpc::Slice, 8> slices;
  size_t sliced = 0;
  const auto slice_copied = [&] {
    const size_t written = out - start;
    if (written > sliced) slices.push_back(copied.sub(std::exchange(sliced, written), written));
  };
  for (const NamedTensor& named : tensors) {
    const Tensor& tensor = named.tensor;
    out = WriteHeader(named, out);
    if (borrows(tensor)) {
      slice_copied();
      slices.push_back(Borrow(tensor));
    } else {
      out = std::copy_n(static_cast<const uint8_t*>(tensor.data()), tensor.bytes(), out);
    }
  }
  slice_copied();
  return {slices.data(), slices.size()};
}

}  // namespace

Message::Message(const google::protobuf::MessageLite& proto, std::vector<NamedTensor> tensors)
    : encoded(Encode(proto)), tensors(std::move(tensors)) {}

int64_t Message::size() const {
  size_t size = encoded.Length();
  for (const NamedTensor& named : tensors) {
    const size_t tensor_size = EncodedSize(named);
    size += FieldSize(tensor_size) + tensor_size;
  }
  return static_cast<int64_t>(size);
}

void Message::EncodeTensors() {
  if (tensors.empty()) return;
  const int size = static_cast<int>(encoded.Length());
  const auto copy_fields = [&](uint8_t* out) { SliceReader(encoded).Copy(0, size, out); };
  EncodeAfter(size, copy_fields, tensors).Swap(&encoded);
  tensors.clear();
}

grpc::ByteBuffer Encode(const google::protobuf::MessageLite& proto,
                        std::span<const NamedTensor> tensors) {
  const auto serialize = [&](uint8_t* out) {
    std::ignore = proto.SerializeWithCachedSizesToArray(out);
  };
  return EncodeAfter(proto.ByteSizeLong(), serialize, tensors);
}

absl::StatusOr<std::vector<NamedTensor>> Decode(const Message& message,
                                                google::protobuf::MessageLite& proto,
                                                TensorAllocator allocate, int max_field_bytes) {
  std::vector<NamedTensor> tensors = message.tensors;
  for (NamedTensor& named : tensors) {
    ASSIGN_OR_RETURN(Tensor copy, allocate(named.tensor.dtype(), named.tensor.shape()));
    CopyData(named.tensor, copy);
    named.tensor = std::move(copy);
  }
  ASSIGN_OR_RETURN(auto encoded, Decode(message.encoded, proto, allocate, max_field_bytes));
  if (tensors.empty()) return encoded;
  std::ranges::move(encoded, std::back_inserter(tensors));
  RETURN_IF_ERROR(CheckTensorCount(tensors.size()));
  return tensors;
}

absl::StatusOr<std::vector<NamedTensor>> Decode(const grpc::ByteBuffer& buffer,
                                                google::protobuf::MessageLite& proto,
                                                TensorAllocator allocate, int max_field_bytes) {
  RETURN_IF_ERROR(CheckReadable(buffer));
  // Every tensor is found and checked before any data is touched.
  FieldRanges ranges;
  absl::InlinedVector<WireTensor, 4> found;
  const bool scanned =
      ScanFields(buffer, kTensorTag, [&](const FieldRange& range, SliceReader& in) {
        ranges.push_back(range);
        WireTensor& wire = found.emplace_back();
        return in.ReadAll([&] { return ReadTensorField(in, wire); }) && found.size() <= kMaxTensors;
      });
  RETURN_IF_ERROR(CheckTensorCount(found.size()));
  if (!scanned) return Malformed();
  for (const WireTensor& wire : found) {
    const absl::Status status = CheckWireTensor(wire);
    if (!status.ok()) return Within(Cat("tensor ", Quoted(wire.name)), status);
  }
  RETURN_IF_ERROR(CheckFieldBytes(SizeWithout(buffer, ranges), max_field_bytes));

  std::vector<NamedTensor> tensors;
  tensors.reserve(found.size());
  SliceReader reader(buffer);
  for (WireTensor& wire : found) {
    ASSIGN_OR_RETURN(Tensor tensor,
                     allocate(static_cast<DType>(wire.dtype), std::move(wire.shape)));
    reader.Copy(wire.data_begin, wire.data_size, tensor.data());
    tensors.push_back({std::move(wire.name), std::move(tensor)});
  }
  ASSIGN_OR_RETURN(const bool valid, Parse(CopyWithout(buffer, ranges), proto));
  if (!valid) return Malformed();
  return tensors;
}

void CopyData(const Tensor& from, const Tensor& to) {
  if (from.data() == to.data()) return;
  std::copy_n(static_cast<const char*>(from.data()), from.bytes(), static_cast<char*>(to.data()));
}

absl::StatusOr<bool> Parse(const std::string& bytes, google::protobuf::MessageLite& proto) {
  const MemoryMeter::NoThrow no_throw;
  if (bytes.size() <= MeteredInput::kPieceBytes) return proto.ParseFromString(bytes);
  MeteredInput input(bytes);
  const bool valid = proto.ParseFromZeroCopyStream(&input);
  RETURN_IF_ERROR(input.status());
  return valid;
}

grpc::ByteBuffer Join(const grpc::ByteBuffer& first, const grpc::ByteBuffer& second) {
  std::vector<grpc::Slice> slices;
  std::vector<grpc::Slice> more;
  first.Dump(&slices);
  if (second.Valid()) second.Dump(&more);
  std::ranges::move(more, std::back_inserter(slices));
  return {slices.data(), slices.size()};
}

absl::StatusOr<DType> DTypeFromWire(int32_t dtype) {
  if (dtype >= 1 && dtype <= std::ssize(kDTypes)) return static_cast<DType>(dtype);
  return Invalid("dtype ", dtype, " is not one of the DataTypes 1 to ", std::size(kDTypes));
}

absl::Status CheckReadable(const grpc::ByteBuffer& buffer) {
  if (!buffer.Valid()) return Invalid("the call carried no message");
  if (buffer.Length() >= INT_MAX) return Invalid("the message is over protobuf's limit of 2 GiB");
  return absl::OkStatus();
}

absl::Status CheckFieldBytes(int bytes, int limit) {
  if (bytes <= limit) return absl::OkStatus();
  return Invalid("the message has ", bytes, " bytes outside its tensors; the limit is ", limit);
}

absl::Status Malformed() { return Invalid("the message is not valid protobuf of its type"); }

}  // namespace sparseops
