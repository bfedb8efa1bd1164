#include "server/security/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <memory>
#include <vector>

#include "server/security/small_file.h"

namespace sparseops {
namespace {

template <auto kFree>
struct Deleter {
  void operator()(auto* object) const { kFree(object); }
};

template <typename T, auto kFree>
using Owned = std::unique_ptr<T, Deleter<kFree>>;
using Certificate = Owned<X509, X509_free>;

Owned<BIO, BIO_free> Reader(const std::string& pem) {
  return Owned<BIO, BIO_free>(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
}

// Without this callback, OpenSSL would ask for a key's password at the terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

std::string LastError() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  return reason != nullptr ? reason : "unknown error";
}

absl::StatusOr<std::vector<Certificate>> ParseCertificates(const std::string& pem) {
  std::vector<Certificate> certificates;
  const auto reader = Reader(pem);
  while (X509* next = PEM_read_bio_X509_AUX(reader.get(), nullptr, NoPassword, nullptr)) {
    certificates.emplace_back(next);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Invalid("certificate ", certificates.size() + 1, " is damaged: ", LastError());
  }
  if (certificates.empty()) return Invalid("it has no PEM certificate");
  return certificates;
}

absl::Status UseChain(SSL_CTX& context, const std::string& pem) {
  ASSIGN_OR_RETURN(const std::vector<Certificate> chain, ParseCertificates(pem));
  X509* own = chain.front().get();
  if (X509_cmp_current_time(X509_get0_notAfter(own)) < 0) return Invalid("it has expired");
  if (X509_cmp_current_time(X509_get0_notBefore(own)) > 0) return Invalid("it is not valid yet");
  if (SSL_CTX_use_certificate(&context, own) != 1) return Invalid(LastError());
  for (size_t i = 1; i < chain.size(); ++i) {
    if (SSL_CTX_add1_chain_cert(&context, chain[i].get()) != 1) return Invalid(LastError());
  }
  return absl::OkStatus();
}

absl::Status CheckKey(const SSL_CTX& context, const std::string& pem) {
  const Owned<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(Reader(pem).get(), nullptr, NoPassword, nullptr));
  if (key == nullptr) return Invalid("it has no PEM private key, or one that needs a password");
  if (X509_check_private_key(SSL_CTX_get0_certificate(&context), key.get()) == 1) {
    return absl::OkStatus();
  }
  return Invalid("it is not the key of the first certificate in --tls-cert");
}

}  // namespace

absl::StatusOr<Certificates> Certificates::Read(const TlsFiles& files) {
  Certificates read;
  ASSIGN_OR_RETURN(read.chain, Within("--tls-cert", ReadSmallFile(files.cert)));
  ASSIGN_OR_RETURN(read.key, Within("--tls-key", ReadSmallFile(files.key)));
  if (files.client_ca.empty()) return read;
  ASSIGN_OR_RETURN(read.client_ca, Within("--tls-client-ca", ReadSmallFile(files.client_ca)));
  return read;
}

absl::Status Certificates::Check(const TlsFiles& files) const {
  const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_server_method()));
  if (context == nullptr) return absl::InternalError(Cat("OpenSSL: ", LastError()));
  absl::Status status = Within(Cat("--tls-cert ", Quoted(files.cert)), UseChain(*context, chain));
  if (status.ok()) status = Within(Cat("--tls-key ", Quoted(files.key)), CheckKey(*context, key));
  if (status.ok() && !files.client_ca.empty()) {
    status = Within(Cat("--tls-client-ca ", Quoted(files.client_ca)),
                    ParseCertificates(client_ca).status());
  }
  ERR_clear_error();
  return status;
}

}  // namespace sparseops
