// The Open Inference Protocol (KServe v2), with Triton's extensions.
#pragma once

#include <functional>

#include "common/api/table_service.h"
#include "server/transport/method.h"

namespace sparseops {

inline constexpr char kKserveServiceName[] = "inference.GRPCInferenceService";

struct KserveOptions {
  bool allow_shared_memory = false;
  int64_t max_message_bytes = 0;  // inputs in shared memory count towards it
  // These answer ServerLive and ServerReady, on any thread.
  std::function<bool()> live = [] { return true; };
  std::function<bool()> ready = [] { return true; };
};

// The service must outlive the methods.
void AddKserveMethods(const api::TableService& tables, const KserveOptions& options,
                      MethodList& list);

}  // namespace sparseops
