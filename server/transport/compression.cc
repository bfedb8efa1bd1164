#include "server/transport/compression.h"

#include <grpc/byte_buffer.h>
#include <zlib.h>

#include <memory>
#include <vector>

namespace sparseops {

bool IsCompressed(const grpc::ByteBuffer& message) {
  // ByteBuffer does not expose the compression. It is only a pointer to the C struct, which does.
  static_assert(std::is_standard_layout_v<grpc::ByteBuffer> && sizeof(message) == sizeof(void*));
  const grpc_byte_buffer* const raw = *reinterpret_cast<grpc_byte_buffer* const*>(&message);
  return raw != nullptr && raw->data.raw.compression != GRPC_COMPRESS_NONE;
}

absl::Status Decompress(grpc::ByteBuffer& message,
                        absl::FunctionRef<absl::Status(int64_t)> check_size) {
  constexpr int kZlibOrGzip = MAX_WBITS + 32;
  z_stream stream = {};
  if (inflateInit2(&stream, kZlibOrGzip) != Z_OK) {
    return absl::ResourceExhaustedError("out of memory for expanding the request");
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> cleanup(&stream, inflateEnd);
  std::vector<grpc::Slice> input;
  message.Dump(&input);
  std::vector<grpc::Slice> output;
  auto next = input.begin();
  int result = Z_OK;
  while (result == Z_OK) {
    for (; stream.avail_in == 0 && next != input.end(); ++next) {
      stream.next_in = const_cast<Bytef*>(next->begin());
      stream.avail_in = next->size();
    }
    Bytef piece[64 << 10];
    stream.next_out = piece;
    stream.avail_out = sizeof(piece);
    result = inflate(&stream, Z_NO_FLUSH);
    RETURN_IF_ERROR(check_size(static_cast<int64_t>(stream.total_out)));
    output.emplace_back(piece, sizeof(piece) - stream.avail_out);
  }
  if (result != Z_STREAM_END || stream.total_in != message.Length()) {
    return Invalid("the compressed request is damaged");
  }
  grpc::ByteBuffer(output.data(), output.size()).Swap(&message);
  return absl::OkStatus();
}

}  // namespace sparseops
