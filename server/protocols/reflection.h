#pragma once

#include <set>
#include <string>

#include "server/transport/method.h"

namespace sparseops {

// Adds gRPC's reflection protocol, which lists `services` and itself. gRPC's own implementation is
// not used because it cannot ask for a token.
void AddReflectionMethods(std::set<std::string> services, MethodList& list);

}  // namespace sparseops
