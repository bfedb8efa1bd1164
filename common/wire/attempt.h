// What clients and servers agree on about ChangeAttempt in service.proto.
#pragma once

namespace sparseops {

// The metadata keys of a ChangeAttempt and of the ServerTime that answers it.
inline constexpr char kAttemptKey[] = "sparseops-attempt-bin";
inline constexpr char kServerTimeKey[] = "sparseops-time-bin";
// The most ids that one attempt may withdraw. So many stay well within the 8 KiB of metadata that
// gRPC and proxies allow.
inline constexpr int kMaxWithdrawn = 256;

}  // namespace sparseops
