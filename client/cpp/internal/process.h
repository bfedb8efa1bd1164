// Keeps the client from using gRPC in a forked child. gRPC's threads and sockets do not survive a
// fork, and its locks may stay held for ever, so a child must not touch it, even to destroy it.
#pragma once

#include "absl/status/status.h"

namespace sparseops::client {

// Call this before gRPC is first used.
void NoteGrpcInUse();

// Whether this process was forked after that.
bool Forked();
absl::Status CheckNotForked();

}  // namespace sparseops::client
