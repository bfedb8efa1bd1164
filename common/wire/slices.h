// Tools for reading and writing protobuf in gRPC's buffers, which are lists of slices. They let
// large fields bypass protobuf's parser and serializer, which would copy them.
#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <climits>
#include <span>
#include <string>
#include <tuple>

#include "absl/functional/function_ref.h"
#include "kernels/core/tensor.h"

namespace sparseops {

// The one-byte tags of fields 1 to 15.
constexpr uint8_t VarintTag(int field) { return field << 3; }
constexpr uint8_t BytesTag(int field) { return field << 3 | 2; }

// Below this size a copy costs less than a slice of its own.
inline constexpr int64_t kMinBorrowedBytes = 8 << 10;

inline bool IsBorrowed(const Tensor& tensor) {
  return tensor.owns_data() && tensor.bytes() >= kMinBorrowedBytes;
}

// A slice that refers to the tensor's data, and keeps it alive.
inline grpc::Slice Borrow(const Tensor& tensor) {
  const auto release = [](void* owner) { delete static_cast<Tensor*>(owner); };
  return {tensor.data(), static_cast<size_t>(tensor.bytes()), release, new Tensor(tensor)};
}

// The tag and the length that come before the value of a length-delimited field.
grpc::Slice FieldHeader(uint8_t tag, size_t length);

// Reads a buffer from front to back, across its slices. The buffer must outlive it. One thread at a
// time may use it.
class SliceReader {
 public:
  explicit SliceReader(const grpc::ByteBuffer& buffer)
      : slices_(const_cast<grpc::ByteBuffer*>(&buffer)), stream_(&slices_) {
    std::ignore = stream_.PushLimit(static_cast<int>(buffer.Length()));
  }

  int position() const { return stream_.CurrentPosition(); }
  google::protobuf::io::CodedInputStream& stream() { return stream_; }

  bool ReadLength(int& length) {
    return stream_.ReadVarintSizeAsInt(&length) && length <= stream_.BytesUntilLimit();
  }

  // Calls `read` until the current message or field is used up.
  template <typename Read>
  bool ReadAll(Read read) {
    while (stream_.BytesUntilLimit() > 0) {
      if (!read()) return false;
    }
    return true;
  }

  // Reads a length, and then calls `read` until that many bytes are used up.
  template <typename Read>
  bool ReadDelimited(Read read) {
    int length = 0;
    if (!ReadLength(length)) return false;
    const auto outer = stream_.PushLimit(length);
    const bool ok = ReadAll(read);
    stream_.PopLimit(outer);
    return ok;
  }

  // The range must lie inside the buffer, and at or after the current position.
  void Copy(int begin, int size, void* out) {
    if (size == 0) return;
    std::ignore = stream_.Skip(begin - position());
    std::ignore = stream_.ReadRaw(out, size);
  }

 private:
  grpc::ProtoBufferReader slices_;
  google::protobuf::io::CodedInputStream stream_;
};

// Where a length-delimited field lies in a buffer.
struct FieldRange {
  int begin = 0;  // of its tag
  int value = 0;
  int end = 0;

  int value_size() const { return end - value; }
};
using FieldRanges = absl::InlinedVector<FieldRange, 4>;

// Calls `visit` for each top-level field that has `tag`, with a reader that ends where the field
// does. Returns false if the buffer is not valid protobuf, or as soon as `visit` does. The scan
// ends early, and succeeds, once it has passed `max_skipped_bytes` outside the latest such field's
// value.
bool ScanFields(const grpc::ByteBuffer& buffer, uint8_t tag,
                absl::FunctionRef<bool(const FieldRange&, SliceReader&)> visit,
                int max_skipped_bytes = INT_MAX);

// The size and the bytes of what lies outside `fields`, which are in order.
int SizeWithout(const grpc::ByteBuffer& buffer, std::span<const FieldRange> fields);
std::string CopyWithout(const grpc::ByteBuffer& buffer, std::span<const FieldRange> fields);

}  // namespace sparseops
