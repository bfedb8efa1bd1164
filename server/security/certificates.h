#pragma once

#include <string>

#include "kernels/base/status.h"

namespace sparseops {

// The paths that the --tls flags give.
struct TlsFiles {
  std::string cert;
  std::string key;
  std::string client_ca;  // if set, clients must show a certificate that this authority has signed
};

// The contents of TlsFiles, as PEM text. It is a plain value.
struct Certificates {
  static absl::StatusOr<Certificates> Read(const TlsFiles& files);
  // Checks that a handshake could succeed with them now. An error names the flag and the file.
  absl::Status Check(const TlsFiles& files) const;

  bool operator==(const Certificates&) const = default;

  std::string chain;
  std::string key;
  std::string client_ca;
};

}  // namespace sparseops
