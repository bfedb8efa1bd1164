// A message of any method inside one of a Session, with its tensors' data in place or in a region.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include "common/wire/region.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops {

using SharedTensors = google::protobuf::RepeatedPtrField<v1::Tensor>;

// A message below this size costs less to send than to take apart.
inline constexpr int64_t kMinSharedBytes = 16 << 10;

// For all of a request but its message, since that much is parsed before it is admitted.
inline constexpr int kMaxEnvelopeBytes = 64 << 10;

// `envelope` with `message` as its field of that name, which is not copied.
grpc::ByteBuffer Wrap(const google::protobuf::MessageLite& envelope,
                      const grpc::ByteBuffer& message);
// Fills in all of `envelope` but that field, which is returned.
absl::StatusOr<grpc::ByteBuffer> Unwrap(const grpc::ByteBuffer& buffer,
                                        google::protobuf::MessageLite& envelope,
                                        int max_field_bytes = kMaxEnvelopeBytes);

// Moves the tensors out of `message`, unless they are small or do not fit the region.
void MoveToRegion(const Region& region, grpc::ByteBuffer& message, SharedTensors& shared);
// Puts them back. Only their data refers to the region, which it keeps alive.
absl::Status TakeFromRegion(const Region& region, const SharedTensors& shared,
                            grpc::ByteBuffer& message);

}  // namespace sparseops
