#pragma once

#include <string>

#include "kernels/base/status.h"

namespace sparseops {

struct TlsFiles {
  std::string cert;
  std::string key;
  std::string client_ca;  // with it, clients must show a certificate that it has signed
};

// The PEM text of TlsFiles.
struct Certificates {
  static absl::StatusOr<Certificates> Read(const TlsFiles& files);
  // Whether a handshake could succeed with them now. An error names the flag and the file.
  absl::Status Check(const TlsFiles& files) const;

  bool operator==(const Certificates&) const = default;

  std::string chain;
  std::string key;
  std::string client_ca;
};

}  // namespace sparseops
