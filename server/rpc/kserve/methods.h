// The Open Inference Protocol (KServe v2), with Triton's extensions.
#pragma once

#include <functional>
#include <vector>

#include "server/rpc/method.h"

namespace sparseops {

inline constexpr char kKserveService[] = "inference.GRPCInferenceService";

// `ready` answers ServerReady.
std::vector<Method> KserveMethods(std::function<bool()> ready);

}  // namespace sparseops
