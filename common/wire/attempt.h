// What clients and servers agree on about ChangeAttempt in service.proto.
#pragma once

namespace sparseops {

inline constexpr char kAttemptKey[] = "sparseops-attempt-bin";
inline constexpr char kServerTimeKey[] = "sparseops-time-bin";
// As metadata they stay well within the 8 KiB that gRPC and proxies allow.
inline constexpr int kMaxWithdrawn = 256;

}  // namespace sparseops
