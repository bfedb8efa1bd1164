#pragma once

#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/sync_stream.h>

#include <span>

#include "server/engine/engine.h"

namespace sparseops {

// A unary method of some protocol: it decodes, calls the engine, and encodes.
struct Method {
  const char* path;  // "/package.Service/Method"
  absl::StatusOr<grpc::ByteBuffer> (*handle)(Engine& engine, grpc::ByteBuffer& request);
  // A change may wait for another, however small it is.
  enum class Kind : uint8_t { kRead, kChange } kind;
};

using ByteStream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

// A method that streams either way. Each call has a thread of its own, and may block.
struct StreamMethod {
  const char* path;
  const char* name;  // for errors
  absl::Status (*handle)(Engine& engine, ByteStream& stream);
};

// The methods of sparseops.v1.SparseOps.
std::span<const Method> NativeMethods();
std::span<const StreamMethod> NativeStreamMethods();

}  // namespace sparseops
