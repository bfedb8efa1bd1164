#pragma once

#include <memory>
#include <string>

#include "absl/synchronization/mutex.h"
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

// The certificates and tokens that are in force. Thread-safe. It must outlive the server.
class Credentials {
 public:
  static absl::StatusOr<std::unique_ptr<Credentials>> Open(const SecurityOptions& options);

  // These read the files again. After an error the old contents stay in force.
  absl::Status ReloadCertificates();
  absl::Status ReloadTokens();

  const SecurityOptions& options() const { return options_; }
  // These return what is in force now. A reload that changes the certificates changes the pointer.
  std::shared_ptr<const Certificates> certificates() const;
  std::shared_ptr<const Tokens> tokens() const;

 private:
  explicit Credentials(SecurityOptions options) : options_(std::move(options)) {}

  const SecurityOptions options_;
  mutable absl::Mutex mutex_;
  std::shared_ptr<const Certificates> certificates_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const Tokens> tokens_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sparseops
