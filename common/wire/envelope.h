// A Session carries each request and reply inside an envelope, which is a SessionRequest or a
// SessionReply. The tensors' data travels either in that message or in a shared region.
//
// A sender calls MoveToRegion and then Wrap. A receiver calls Unwrap, TakeFromRegion and Decode.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include "common/wire/codec.h"
#include "common/wire/region.h"
#include "sparseops/v1/service.pb.h"

namespace sparseops {

// An envelope's field `shared`: the names, dtypes and shapes of the tensors in the region.
using SharedTensors = google::protobuf::RepeatedPtrField<v1::Tensor>;

// A message below this size is cheaper to send over the socket than through a region.
inline constexpr int64_t kMinSharedBytes = 16 << 10;

// The limit for a request's envelope without its message. It is low because the server parses the
// envelope before it has reserved memory for the request.
inline constexpr int kMaxEnvelopeBytes = 64 << 10;

// Encodes `envelope` with `message` as its field of that name. The message is not copied.
grpc::ByteBuffer Wrap(const google::protobuf::MessageLite& envelope,
                      const grpc::ByteBuffer& message);
// Fills in all of `envelope` but that field, and returns the field without copying it.
absl::StatusOr<grpc::ByteBuffer> Unwrap(const grpc::ByteBuffer& buffer,
                                        google::protobuf::MessageLite& envelope,
                                        int max_field_bytes = kMaxEnvelopeBytes);

// Whether the message is large enough to gain from the region, and its tensors fit there.
bool BelongsInRegion(const Region& region, const Message& message);
// Leaves `message.encoded` ready for Wrap. If the tensors belong in the region, each is copied
// there unless it already lies in its place, and is described in `shared`. Otherwise they are
// encoded.
void MoveToRegion(const Region& region, Message& message, SharedTensors& shared);
// Gives `message` the tensors that `shared` describes. Nothing is copied: they refer to the region,
// and keep it alive.
absl::Status TakeFromRegion(const Region& region, const SharedTensors& shared, Message& message);

}  // namespace sparseops
