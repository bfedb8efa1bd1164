// The native protocol, sparseops.v1.SparseOps.
#pragma once

#include "server/transport/method.h"

namespace sparseops {

class Engine;

inline constexpr char kNativeServiceName[] = "sparseops.v1.SparseOps";

// These add the methods that answer one request, and those that stream: Export and Import. The
// engine must outlive the methods. Session is not among them, since the transport serves it.
void AddNativeMethods(Engine& engine, MethodList& list);
void AddNativeStreamMethods(Engine& engine, MethodList& list);

}  // namespace sparseops
