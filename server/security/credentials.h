#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "server/security/certificates.h"
#include "server/security/tokens.h"

namespace sparseops {

struct SecurityOptions {
  TlsFiles tls;
  std::string token_file;
  bool insecure = false;

  bool has_tls() const { return !tls.cert.empty(); }
  bool has_tokens() const { return !token_file.empty(); }
  bool has_client_ca() const { return !tls.client_ca.empty(); }
};

// The certificates and tokens that are in force. Thread-safe.
class Credentials {
 public:
  static absl::StatusOr<std::unique_ptr<Credentials>> Open(const SecurityOptions& options);

  // Reads the files again. What is wrong in the new ones leaves the old in force.
  absl::Status ReloadCertificates();
  absl::Status ReloadTokens();

  const SecurityOptions& options() const { return options_; }
  // Another pointer after each change.
  std::shared_ptr<const Certificates> certificates() const;
  std::shared_ptr<const Tokens> tokens() const;

 private:
  explicit Credentials(SecurityOptions options) : options_(std::move(options)) {}

  const SecurityOptions options_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Certificates> certificates_;
  std::shared_ptr<const Tokens> tokens_;
};

}  // namespace sparseops
