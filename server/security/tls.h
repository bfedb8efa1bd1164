#pragma once

#include <grpcpp/security/server_credentials.h>

#include <memory>

#include "server/security/credentials.h"

namespace sparseops {

// Returns gRPC's credentials for the server's port. Each handshake uses the certificates that are
// then in force. The result and `credentials` must live as long as the server.
std::shared_ptr<grpc::ServerCredentials> PortCredentials(const Credentials& credentials);

}  // namespace sparseops
