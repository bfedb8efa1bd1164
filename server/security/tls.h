#pragma once

#include <grpcpp/security/server_credentials.h>

#include <memory>

#include "server/security/credentials.h"

namespace sparseops {

// Each handshake uses the certificates then in force. Keep the result
// for as long as the server.
std::shared_ptr<grpc::ServerCredentials> PortCredentials(const Credentials& credentials);

}  // namespace sparseops
