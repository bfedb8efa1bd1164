#include "common/wire/slices.h"

#include <google/protobuf/wire_format_lite.h>

#include <utility>

namespace sparseops {

grpc::Slice FieldHeader(uint8_t tag, size_t length) {
  uint8_t header[11] = {tag};
  const uint8_t* const end =
      google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(length, header + 1);
  return {header, static_cast<size_t>(end - header)};
}

bool ScanFields(const grpc::ByteBuffer& buffer, uint8_t tag,
                absl::FunctionRef<bool(const FieldRange&, SliceReader&)> visit,
                int max_skipped_bytes) {
  SliceReader reader(buffer);
  google::protobuf::io::CodedInputStream& stream = reader.stream();
  int length = 0;  // of the latest field with the tag
  while (stream.BytesUntilLimit() > 0 && reader.position() - length <= max_skipped_bytes) {
    const int begin = reader.position();
    if (const uint32_t next = stream.ReadTag(); next != tag) {
      if (!google::protobuf::internal::WireFormatLite::SkipField(&stream, next)) return false;
      continue;
    }
    if (!reader.ReadLength(length)) return false;
    const auto outer = stream.PushLimit(length);
    if (!visit({begin, reader.position(), reader.position() + length}, reader)) return false;
    if (!stream.Skip(stream.BytesUntilLimit())) return false;
    stream.PopLimit(outer);
  }
  return true;
}

int SizeWithout(const grpc::ByteBuffer& buffer, std::span<const FieldRange> fields) {
  int size = static_cast<int>(buffer.Length());
  for (const FieldRange& field : fields) size -= field.end - field.begin;
  return size;
}

std::string CopyWithout(const grpc::ByteBuffer& buffer, std::span<const FieldRange> fields) {
  std::string bytes(SizeWithout(buffer, fields), '\0');
  char* out = bytes.data();
  SliceReader reader(buffer);
  int gap = 0;  // where the next bytes to copy begin
  for (const FieldRange& field : fields) {
    reader.Copy(gap, field.begin - gap, out);
    out += field.begin - std::exchange(gap, field.end);
  }
  reader.Copy(gap, static_cast<int>(buffer.Length()) - gap, out);
  return bytes;
}

}  // namespace sparseops
