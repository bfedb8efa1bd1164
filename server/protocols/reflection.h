#pragma once

#include <set>
#include <string>
#include <vector>

#include "server/transport/method.h"

namespace sparseops {

// gRPC's reflection protocol, which lists `services` and itself. gRPC's own service could not ask
// for a token.
std::vector<Method> ReflectionMethods(std::set<std::string> services);

}  // namespace sparseops
