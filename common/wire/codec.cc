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
constexpr int64_t kSliceBytes = 256;  // about what borrowing a tensor takes

size_t FieldSize(uint64_t value) { return 1 + CodedOutputStream::VarintSize64(value); }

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

// Gives the parser a little at a time, and ends early once the call has no more memory.
class MeteredInput final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  static constexpr int kPieceBytes = 8 << 10;

  explicit MeteredInput(const std::string& bytes)
      : bytes_(bytes.data(), static_cast<int>(bytes.size()), kPieceBytes) {}

  bool Next(const void** data, int* size) override {
    status_.Update(MemoryMeter::Admit(0));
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

// A tensor as the sender described it, and where it lies in the buffer.
struct WireTensor {
  int begin = 0;
  int end = 0;
  std::string name;
  uint32_t dtype = 0;
  Shape shape;  // cut off after one dim too many
  int data_begin = 0;
  int data_size = 0;
};

using WireTensors = absl::InlinedVector<WireTensor, 4>;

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

absl::Status Check(const WireTensor& tensor) {
  ASSIGN_OR_RETURN(const DType dtype, DTypeFromWire(static_cast<int32_t>(tensor.dtype)));
  if (tensor.shape.size() > kMaxRank) return Invalid("shape has more than ", kMaxRank, " dims");
  ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(dtype, tensor.shape));
  if (bytes == tensor.data_size) return absl::OkStatus();
  return Invalid(dtype, " of shape ", tensor.shape, " takes ", bytes, " bytes, but ",
                 tensor.data_size, " were received");
}

// Finds and checks the tensors without touching their data.
absl::Status FindTensors(const grpc::ByteBuffer& buffer, WireTensors& tensors) {
  SliceReader reader(buffer);
  const bool parsed = reader.ReadAll([&] {
    const int begin = reader.position();
    const uint32_t tag = reader.stream().ReadTag();
    if (tag != kTensorTag) return WireFormatLite::SkipField(&reader.stream(), tag);
    WireTensor& tensor = tensors.emplace_back();
    tensor.begin = begin;
    const bool ok = reader.ReadDelimited([&] { return ReadTensorField(reader, tensor); });
    tensor.end = reader.position();
    return ok && tensors.size() <= kMaxTensors;
  });
  if (tensors.size() > kMaxTensors) {
    return Invalid("the message has more than ", kMaxTensors, " tensors");
  }
  if (!parsed) return Malformed();
  for (const WireTensor& tensor : tensors) {
    if (const absl::Status status = Check(tensor); !status.ok()) {
      return Within(Cat("tensor ", Quoted(tensor.name)), status);
    }
  }
  return absl::OkStatus();
}

}  // namespace

grpc::ByteBuffer Encode(const google::protobuf::MessageLite& message,
                        std::span<const NamedTensor> tensors) {
  // Copies of very many small tensors would add up.
  const auto borrows = [many = tensors.size() > kManyTensors](const Tensor& tensor) {
    return IsBorrowed(tensor) || (many && tensor.owns_data() && tensor.bytes() > kSliceBytes);
  };
  size_t copied_size = message.ByteSizeLong();
  for (const NamedTensor& named : tensors) {
    const size_t size = EncodedSize(named);
    copied_size += FieldSize(size) + size - (borrows(named.tensor) ? named.tensor.bytes() : 0);
  }
  const grpc::Slice copied = NewSlice(copied_size);
  auto* const start = const_cast<uint8_t*>(copied.begin());
  uint8_t* out = message.SerializeWithCachedSizesToArray(start);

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

absl::StatusOr<std::vector<NamedTensor>> Decode(const grpc::ByteBuffer& buffer,
                                                google::protobuf::MessageLite& message,
                                                TensorAllocator allocate, int max_field_bytes) {
  if (!buffer.Valid()) return Invalid("the call carried no message");
  if (buffer.Length() >= INT_MAX) return Invalid("the message is over protobuf's limit of 2 GiB");
  const int size = static_cast<int>(buffer.Length());
  WireTensors found;
  RETURN_IF_ERROR(FindTensors(buffer, found));

  // The other fields are whatever lies between the tensors.
  int field_bytes = size;
  for (const WireTensor& wire : found) field_bytes -= wire.end - wire.begin;
  RETURN_IF_ERROR(CheckFieldBytes(field_bytes, max_field_bytes));
  std::string fields(field_bytes, '\0');
  char* next_field = fields.data();

  SliceReader reader(buffer);
  std::vector<NamedTensor> tensors;
  tensors.reserve(found.size());
  int gap = 0;
  for (WireTensor& wire : found) {
    reader.Copy(gap, wire.begin - gap, next_field);
    next_field += wire.begin - std::exchange(gap, wire.end);
    ASSIGN_OR_RETURN(Tensor tensor,
                     allocate(static_cast<DType>(wire.dtype), std::move(wire.shape)));
    reader.Copy(wire.data_begin, wire.data_size, tensor.data());
    tensors.push_back({std::move(wire.name), std::move(tensor)});
  }
  reader.Copy(gap, size - gap, next_field);
  ASSIGN_OR_RETURN(const bool valid, Parse(fields, message));
  if (!valid) return Malformed();
  return tensors;
}

absl::StatusOr<bool> Parse(const std::string& bytes, google::protobuf::MessageLite& message) {
  const MemoryMeter::NoThrow no_throw;
  if (bytes.size() <= MeteredInput::kPieceBytes) return message.ParseFromString(bytes);
  MeteredInput input(bytes);
  const bool valid = message.ParseFromZeroCopyStream(&input);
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

absl::Status CheckFieldBytes(int bytes, int limit) {
  if (bytes <= limit) return absl::OkStatus();
  return Invalid("the message has ", bytes, " bytes outside its tensors; the limit is ", limit);
}

absl::Status Malformed() { return Invalid("the message is not valid protobuf of its type"); }

}  // namespace sparseops
