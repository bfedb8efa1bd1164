// Checks ClientOptions::token, and reads the files of ClientOptions::tls.
#pragma once

#include <string>
#include <string_view>

#include "kernels/base/status.h"
#include "sparseops/types.h"

namespace sparseops::client {

// Refuses a token that is malformed, or that others could read on its way to `address`.
absl::Status CheckToken(const ClientOptions& options, std::string_view address);

// The contents of the files that TlsOptions names.
struct Pems {
  std::string ca;
  std::string cert;
  std::string key;
};

absl::StatusOr<Pems> ReadPems(const TlsOptions& options);

}  // namespace sparseops::client
