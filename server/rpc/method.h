#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <span>

#include "server/engine/engine.h"

namespace sparseops {

// A unary method of some protocol: it decodes, calls the engine, and encodes.
struct Method {
  const char* path;  // "/package.Service/Method"
  absl::StatusOr<grpc::ByteBuffer> (*handle)(Engine& engine, grpc::ByteBuffer& request);
  // It may take long however small the request, so it never runs on a polling thread.
  bool slow = false;
};

// The methods of sparseops.v1.SparseOps.
std::span<const Method> NativeMethods();

}  // namespace sparseops
