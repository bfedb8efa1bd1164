// What the client does to the process that it runs in.
#pragma once

#include "absl/status/status.h"

namespace sparseops::client {

// Call before gRPC is first used.
void SetUpProcess();

// Whether this process was forked after that. gRPC's threads and sockets do not survive a fork, and
// its locks may be held for ever, so a child must touch none of it, not even to destroy it.
bool Forked();
absl::Status CheckNotForked();

}  // namespace sparseops::client
