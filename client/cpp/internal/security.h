// Checks ClientOptions::token, and reads the files of ClientOptions::tls.
#pragma once

#include <grpcpp/security/credentials.h>

#include <string_view>

#include "kernels/base/status.h"
#include "sparseops/types.h"

namespace sparseops::client {

// Refuses a token that is malformed, or that others could read on its way to `address`.
absl::Status CheckToken(const ClientOptions& options, std::string_view address);

absl::StatusOr<grpc::SslCredentialsOptions> ReadPems(const TlsOptions& options);

}  // namespace sparseops::client
