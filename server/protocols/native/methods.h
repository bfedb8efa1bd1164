// The native protocol, sparseops.v1.SparseOps.
#pragma once

#include "common/api/table_service.h"
#include "common/wire/methods.h"
#include "server/transport/method.h"

namespace sparseops {

inline constexpr char kNativeServiceName[] = "sparseops.v1.SparseOps";

// These add the methods that answer one request, and those that stream: Export and Import. The
// service must outlive the methods. Session is not among them, since the transport serves it.
void AddNativeMethods(api::TableService& service, MethodList& list);
void AddNativeStreamMethods(api::TableService& service, MethodList& list);

// Returns the rights that a caller of the method needs.
Access AccessFor(Rpc rpc);

}  // namespace sparseops
