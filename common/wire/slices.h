// Tensors into and out of gRPC's buffers, without the copies that protobuf would make.
#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <tuple>

#include "kernels/core/tensor.h"

namespace sparseops {

constexpr uint8_t VarintTag(int field) { return field << 3; }
constexpr uint8_t BytesTag(int field) { return field << 3 | 2; }

// Below this size a copy costs less than a slice of its own.
inline constexpr int64_t kMinBorrowedBytes = 8 << 10;

inline bool IsBorrowed(const Tensor& tensor) {
  return tensor.owns_data() && tensor.bytes() >= kMinBorrowedBytes;
}

inline grpc::Slice Borrow(const Tensor& tensor) {
  const auto release = [](void* owner) { delete static_cast<Tensor*>(owner); };
  return {tensor.data(), static_cast<size_t>(tensor.bytes()), release, new Tensor(tensor)};
}

// Reads a buffer from front to back, across its slices.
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

  template <typename Read>
  bool ReadDelimited(Read read) {
    int length = 0;
    if (!ReadLength(length)) return false;
    const auto outer = stream_.PushLimit(length);
    const bool ok = ReadAll(read);
    stream_.PopLimit(outer);
    return ok;
  }

  // The range lies inside the buffer, and at or after the current position.
  void Copy(int begin, int size, void* out) {
    if (size == 0) return;
    std::ignore = stream_.Skip(begin - position());
    const void* here = nullptr;
    int ahead = 0;
    if (stream_.GetDirectBufferPointer(&here, &ahead) && here == out) return;  // already in place
    std::ignore = stream_.ReadRaw(out, size);
  }

 private:
  grpc::ProtoBufferReader slices_;
  google::protobuf::io::CodedInputStream stream_;
};

}  // namespace sparseops
