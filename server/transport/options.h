#pragma once

#include <cstdint>

namespace sparseops {

// The limits that the transport puts on calls. Each comes from a flag of the server.
struct TransportOptions {
  int threads = 1;
  int64_t memory_limit = INT64_MAX;  // for the whole server; see MemoryShares
  int64_t max_message_bytes = 256 << 20;
  int64_t max_queue = 1024;
  int64_t max_streams = 256;
  bool allow_shared_memory = false;
};

}  // namespace sparseops
