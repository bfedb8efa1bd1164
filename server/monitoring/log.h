#pragma once

#include <cstdint>

namespace sparseops {

enum class LogFormat : uint8_t { kText, kJson };

// Sends the log, gRPC's and Protobuf's included, to standard error, one line for each entry.
void SetUpLog(LogFormat format);

}  // namespace sparseops
