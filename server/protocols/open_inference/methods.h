// The Open Inference Protocol (KServe v2), with Triton's extensions.
#pragma once

#include <functional>
#include <vector>

#include "server/transport/method.h"

namespace sparseops {

inline constexpr char kKserveService[] = "inference.GRPCInferenceService";

struct KserveOptions {
  bool allow_shared_memory = false;
  int64_t max_message_bytes = 0;  // for a request with its inputs in shared memory
};

// `ready` answers ServerReady.
std::vector<Method> KserveMethods(std::function<bool()> ready, const KserveOptions& options = {});

}  // namespace sparseops
