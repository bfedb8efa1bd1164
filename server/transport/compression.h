// Requests in gzip or deflate. gRPC would expand them in full before any limit applied, so it is
// told to hand them over as they came.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include "absl/functional/function_ref.h"
#include "kernels/base/status.h"

namespace sparseops {

bool IsCompressed(const grpc::ByteBuffer& message);

// Expands a compressed message piece by piece, for as long as `admit` allows the size so far. After
// an error the message is as it was.
absl::Status Expand(grpc::ByteBuffer& message, absl::FunctionRef<absl::Status(int64_t)> admit);

}  // namespace sparseops
