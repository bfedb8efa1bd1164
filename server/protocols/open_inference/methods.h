// The Open Inference Protocol (KServe v2), with Triton's extensions.
#pragma once

#include <functional>

#include "server/transport/method.h"

namespace sparseops {

class Engine;

inline constexpr char kKserveServiceName[] = "inference.GRPCInferenceService";

struct KserveOptions {
  bool allow_shared_memory = false;
  int64_t max_message_bytes = 0;  // inputs in shared memory count towards it
};

// `ready` answers ServerReady. It and the engine must outlive the methods.
void AddKserveMethods(const Engine& engine, std::function<bool()> ready,
                      const KserveOptions& options, MethodList& list);

}  // namespace sparseops
