// Decompresses requests in gzip or deflate. gRPC would do that in full before any limit applied, so
// the server tells it to hand them over as they came.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include "absl/functional/function_ref.h"
#include "kernels/base/status.h"

namespace sparseops {

bool IsCompressed(const grpc::ByteBuffer& message);

// Decompresses a message piece by piece, for as long as `check_size` accepts the size so far. After
// an error the message is as it was.
absl::Status Decompress(grpc::ByteBuffer& message,
                        absl::FunctionRef<absl::Status(int64_t)> check_size);

}  // namespace sparseops
