// What the calls of one server share. The dispatcher owns all of it, and outlives the calls.
#pragma once

#include <algorithm>
#include <functional>
#include <string>

#include "kernels/base/hash_map.h"
#include "kernels/core/shard.h"
#include "server/monitoring/metrics.h"
#include "server/security/credentials.h"
#include "server/transport/activity.h"
#include "server/transport/attempts.h"
#include "server/transport/call_memory.h"
#include "server/transport/method.h"
#include "server/transport/open_calls.h"
#include "server/transport/options.h"
#include "server/transport/pollers.h"

namespace sparseops {

// What the transport needs from the rest of the server, all of which must outlive it.
struct TransportParts {
  Shard shard;
  MemoryBudget& table_memory;
  const Credentials& credentials;
  Metrics& metrics;
  std::function<void(int64_t)> limit_buffers;  // see CallMemory
  std::function<void()> on_failure;            // called after each call that fails, on any thread
};

// A method as the transport serves it. Only `open_streams` changes once the server has started.
struct Route {
  const char* name = nullptr;
  Access access = Access::kAdmin;
  bool changes_tables = false;
  MethodMetrics metrics;
  // One of these is set, except on the route of Session itself.
  const Method* method = nullptr;
  const StreamMethod* stream_method = nullptr;
  // Tells gRPC that the server is ready for one more call of this method.
  std::function<void()> await_call;
  std::atomic<int64_t> open_streams = 0;
};

// Each member is thread-safe, or does not change once the server has started.
struct CallResources {
  // So many calls of a lane may wait at once, for different tables or to share a sync of the disk.
  static constexpr int kWaitingCalls = 32;

  const TransportParts parts;
  const TransportOptions options;
  const std::string shard_name = Cat(parts.shard.index, "/", parts.shard.count);
  HashMap<std::string_view, Route*> session_routes;  // by SessionRequest::method

  Activity activity;
  Attempts attempts;
  OpenCalls open_calls;
  Pollers pollers{options.threads, options.max_queue};
  CallMemory memory{MemoryShares(options.memory_limit), parts.table_memory, parts.limit_buffers,
                    [this] { pollers.Trim(); }};
  // The lanes come last, so that their threads end before anything that they use is destroyed.
  Lane large_reads{"large reads", options.threads, kWaitingCalls, options.max_queue};
  // It has at least two turns, so that a change that waits for a table does not stop all others.
  Lane changes{"changes", std::max(options.threads, 2), kWaitingCalls, options.max_queue};
};

}  // namespace sparseops
