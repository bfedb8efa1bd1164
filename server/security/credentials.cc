#include "server/security/credentials.h"

#include <spdlog/spdlog.h>

#include "server/security/small_file.h"

namespace sparseops {

absl::StatusOr<std::unique_ptr<Credentials>> Credentials::Open(const SecurityOptions& options) {
  std::unique_ptr<Credentials> credentials(new Credentials(options));
  RETURN_IF_ERROR(credentials->ReloadCertificates());
  RETURN_IF_ERROR(credentials->ReloadTokens());
  return credentials;
}

absl::Status Credentials::ReloadCertificates() {
  if (!options_.has_tls()) return absl::OkStatus();
  ASSIGN_OR_RETURN(Certificates read, Certificates::Read(options_.tls));
  if (const auto old = certificates(); old != nullptr && *old == read) return absl::OkStatus();
  RETURN_IF_ERROR(read.Check(options_.tls));
  const absl::MutexLock lock(&mutex_);
  certificates_ = std::make_shared<Certificates>(std::move(read));
  spdlog::info("using the certificate {}", Quoted(options_.tls.cert));
  return absl::OkStatus();
}

absl::Status Credentials::ReloadTokens() {
  if (!options_.has_tokens()) return absl::OkStatus();
  const std::string& path = options_.token_file;
  ASSIGN_OR_RETURN(const std::string text, Within("--token-file", ReadSmallFile(path)));
  ASSIGN_OR_RETURN(Tokens read, Within(Cat("--token-file ", Quoted(path)), Tokens::Parse(text)));
  const absl::MutexLock lock(&mutex_);
  tokens_ = std::make_shared<Tokens>(std::move(read));
  spdlog::info("using {} tokens from {}", tokens_->size(), Quoted(path));
  return absl::OkStatus();
}

std::shared_ptr<const Certificates> Credentials::certificates() const {
  const absl::MutexLock lock(&mutex_);
  return certificates_;
}

std::shared_ptr<const Tokens> Credentials::tokens() const {
  const absl::MutexLock lock(&mutex_);
  return tokens_;
}

}  // namespace sparseops
