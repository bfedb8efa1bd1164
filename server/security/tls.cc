// gRPC's C++ interface reloads certificates only from files, and would take a bad one too. So this
// uses its C interface, which asks a callback for them at each handshake.
#include "server/security/tls.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

namespace sparseops {
namespace {

// Hands gRPC the current certificates whenever they have changed. Thread-safe.
class CertificateFeed {
 public:
  explicit CertificateFeed(const Credentials& credentials) : credentials_(credentials) {}

  grpc_server_credentials* NewCredentials() {
    return grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            credentials_.options().has_client_ca()
                ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
            Fetch, this));
  }

 private:
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* self, grpc_ssl_server_certificate_config** config) {
    auto& feed = *static_cast<CertificateFeed*>(self);
    const absl::MutexLock lock(&feed.mutex_);
    const std::shared_ptr<const Certificates> now = feed.credentials_.certificates();
    if (std::exchange(feed.given_, now) == now) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const grpc_ssl_pem_key_cert_pair pair = {now->key.c_str(), now->chain.c_str()};
    // gRPC wants roots even where it asks clients for no certificate.
    const std::string& roots = now->client_ca.empty() ? now->chain : now->client_ca;
    *config = grpc_ssl_server_certificate_config_create(roots.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const Credentials& credentials_;
  absl::Mutex mutex_;
  std::shared_ptr<const Certificates> given_ ABSL_GUARDED_BY(mutex_);  // what gRPC has now
};

class TlsCredentials final : private CertificateFeed, public grpc::ServerCredentials {
 public:
#if __has_include(<grpc/credentials.h>)  // since gRPC 1.64
  explicit TlsCredentials(const Credentials& credentials)
      : CertificateFeed(credentials), ServerCredentials(NewCredentials()) {}
#else
  using CertificateFeed::CertificateFeed;

 private:
  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {}

  int AddPortToServer(const std::string& address, grpc_server* server) override {
    grpc_server_credentials* credentials = NewCredentials();
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }
#endif
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> PortCredentials(const Credentials& credentials) {
  if (!credentials.options().has_tls()) return grpc::InsecureServerCredentials();
  return std::make_shared<TlsCredentials>(credentials);
}

}  // namespace sparseops
